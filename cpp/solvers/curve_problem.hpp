#pragma once

#include "mean_models/nonlinear_model.hpp"
#include "numerics/levenberg_marquardt.hpp"
#include "solvers/m_regression.hpp"

namespace modelrobust {

// Weighted sums of products of a built-in curve's shape s, its complement c and the response y.
struct ShapeSums {
  double cc, cs, ss, cy, sy;
};

// Least squares for bottom c + top s, either of which may be fixed.
struct AsymptoteSolver {
  // The results are relative to `centre`, which the caller subtracts from y.
  AsymptoteSolver(const NonlinearSpec& spec, double centre);

  // Without branches, so that a loop over a grid is vectorised: the equation of a fixed value is
  // replaced with that value.
  std::pair<double, double> solve(const ShapeSums& sums) const {
    constexpr double kRidge = 1 + 1e-15;
    const double a = is_free[0] * (kRidge * sums.cc + 1e-140) + (1 - is_free[0]);
    const double d = is_free[1] * (kRidge * sums.ss + 1e-140) + (1 - is_free[1]);
    const double b = is_free[0] * sums.cs, first = is_free[0] * sums.cy + fixed[0];
    const double c = is_free[1] * sums.cs, second = is_free[1] * sums.sy + fixed[1];
    const double inverse = 1 / (a * d - b * c);
    return {(d * first - b * second) * inverse, (a * second - c * first) * inverse};
  }

  double is_free[2]{};  // 0 or 1
  double fixed[2]{};    // 0 if free
};

// The weighted residuals of a nonlinear model. It stores the rows by level, in segments that are
// padded to whole packets with rows of weight 0. It refers to the spec.
class CurveProblem final : public LeastSquaresProblem {
 public:
  struct Segment {
    Index level, begin, count;  // `count` is without the padding
  };

  // If `is_robust`, responses far from all others start with a small weight under a robust loss.
  CurveProblem(const NonlinearSpec& spec, const MatrixView& columns, const VectorView& y,
               const VectorView& weights, bool is_robust);

  double evaluate(Vector& coefficients) override;
  void linearize(NormalEquations& equations) override;
  bool is_projected(Index coefficient) const override {
    return coefficient == projected_[0] || coefficient == projected_[1];
  }

  // The cost at exactly these coefficients.
  double compute_cost(const Vector& coefficients);
  // Updates the scale and the robust weights from the residuals at exactly these coefficients.
  void reweight_at(const Vector& coefficients) {
    compute_cost(coefficients);
    update_weights();
  }
  // From now on `linearize` updates the scale and the robust weights.
  void set_loss(Loss loss, ScaleRule rule);
  // The scale of the last residuals, by the rule.
  double estimate_scale(ScaleRule rule);

  const NonlinearSpec& spec() const { return spec_; }
  const Loss& loss() const { return loss_; }
  Index count_rows() const { return row_count_; }
  Index rank() const { return rank_; }
  bool has_gross_values() const { return has_gross_values_; }
  double scale() const { return scale_; }
  double rounding() const { return rounding_; }
  double centre() const { return centre_; }  // the mean of y at the first weights
  const std::vector<Segment>& segments() const { return segments_; }
  // These are in the order of the segments.
  const Matrix& inputs() const { return inputs_; }
  const Vector& response() const { return response_; }
  const Vector& prior_weights() const { return prior_weights_; }
  const Vector& weights() const { return loss_.is_robust() ? weights_ : prior_weights_; }
  VectorView get_output(Index slot) const { return outputs_.col(slot); }
  VectorView residuals() const { return outputs_.col(outputs_.cols() - 1); }
  // These are in the order of the data.
  Vector get_residuals() const { return restore_order(residuals()); }
  Vector get_robust_weights() const { return restore_order(robust_weights_); }

 private:
  template <class Visit>
  void for_each_segment(const Visit& visit);
  double project_asymptotes(Vector& coefficients);
  void update_weights();
  Vector restore_order(const VectorView& values) const;

  const NonlinearSpec& spec_;
  Index row_count_;
  Index rank_ = 0;  // the free coefficients of the levels that have rows
  std::vector<Indices> groups_;
  std::vector<Segment> segments_;
  Matrix inputs_;
  Vector response_;
  Vector prior_weights_;
  double centre_ = 0;
  double rounding_ = 0;
  bool has_gross_values_ = false;
  Index projected_[2] = {-1, -1};

  bool has_one_block_ =
      false;  // one segment, whose slots are the coefficients, in order and all free

  Vector last_coefficients_;
  double last_cost_ = kNaN;
  Matrix outputs_;   // those of CurveBlock, with the residuals in place of the values
  Matrix partials_;  // a column of scratch for each segment

  Loss loss_;
  ScaleRule rule_ = ScaleRule::kFixed;
  int update_count_ = 0;
  double scale_ = kNaN;
  Vector root_weights_;
  Vector sizes_;  // sqrt(w) |r|
  Vector robust_weights_;
  Vector weights_;
};

}  // namespace modelrobust
