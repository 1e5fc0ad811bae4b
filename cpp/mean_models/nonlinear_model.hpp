#pragma once

#include <memory>
#include <optional>
#include <span>

#include "mean_models/builtin_curve.hpp"
#include "mean_models/mean_model.hpp"

namespace modelrobust {

// The inputs between which a curve jumps from one asymptote to the other.
struct CurveStep {
  double lower, upper;
  double middle;  // the only input between them; NaN if there is none

  bool contains(double input) const { return input > lower && input < upper && input != middle; }
};

// Mirrors NonlinearSpec in _specification/nonlinear.py: one curve for each level of a factor.
struct NonlinearSpec {
  std::shared_ptr<const Curve> curve;
  const BuiltinCurve* builtin = nullptr;  // `curve`, unless that is an expression
  Indices input_columns;
  Index level_column = -1;     // -1 if there is one level
  std::vector<Indices> slots;  // for each level, the coefficient in each slot; -1 stands for 0
  // For each coefficient. Equal bounds fix it.
  Vector start;
  Vector lower;
  Vector upper;
  std::vector<bool> is_logarithmic;  // the coefficient is the logarithm of the parameter

  bool is_free(Index coefficient) const {
    return coefficient >= 0 && lower[coefficient] < upper[coefficient];
  }
  Index count_free() const { return (lower.array() < upper.array()).count(); }
  void read_slots(Index level, const Vector& coefficients, double* out) const {
    for (const Index index : slots[level]) *out++ = index >= 0 ? coefficients[index] : 0;
  }
  // Whether one level alone has a free coefficient in this slot.
  bool is_own(Index level, Index slot) const {
    return is_free(slots[level][slot]) && (slots.size() == 1 || slots[0][slot] != slots[1][slot]);
  }
  // From a built-in sigmoid's shape at a level's inputs: its step, if too few inputs lie between
  // the asymptotes to determine the location.
  std::optional<CurveStep> find_step(Index level, const VectorView& inputs,
                                     const VectorView& shapes) const;
  // The rows of each level. Rows with any other value in the level column are left out.
  std::vector<Indices> group_rows(const MatrixView& columns) const;
  // Writes the curve's inputs at these rows to `out`, and pads it with copies of the last.
  void read_inputs(const MatrixView& columns, std::span<const Index> rows, MatrixRef out) const;
};

// It refers to its argument.
class NonlinearModel final : public MeanModel {
 public:
  explicit NonlinearModel(const NonlinearSpec& spec) : spec_(spec) {}

  void evaluate(const MatrixView& columns, const Vector& coefficients,
                VectorRef out) const override;
  // The columns of fixed coefficients are 0.
  ModelMatrix compute_jacobian(const MatrixView& columns,
                               const Vector& coefficients) const override;
  Vector convert_to_params(const Vector& coefficients) const override;
  Matrix compute_params_jacobian(const Vector& coefficients) const override;
  bool is_polynomial(Index, const Indices&, int) const override { return false; }

 private:
  const NonlinearSpec& spec_;
};

}  // namespace modelrobust
