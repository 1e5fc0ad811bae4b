#pragma once

#include "mean_models/mean_model.hpp"
#include "smoothers/gp/archive.hpp"
#include "smoothers/gp/input_warp.hpp"

namespace modelrobust::gp {

// Which columns play which part.
struct Structure {
  Terms terms;
  bool shrinks_terms = false;  // model="auto": a variance for each term, on the smooth's scales
  Indices level_counts;        // of the factors whose indicators are a shrunk model's last terms
  Indices numeric_columns;     // the smoothing variables
  Indices factor_columns;      // level codes that the joint term sees
  Indices inactive_columns{};  // repeats of other columns, whose shrunk terms are left out
  // If this is not null, its Jacobian at `coefficients` replaces the terms.
  const MeanModel* nonlinear_model = nullptr;
  Vector coefficients{};
  bool is_working_response = false;  // IRLS's, whose equal values are no copies
  double known_noise = 0;            // the standardised noise variance; 0: to be estimated
};

// Where each hyperparameter stands in their vector.
struct Layout {
  static constexpr Index kNoise = 0;  // variance of a row of weight 1
  static constexpr Index kSite = 1;   // variance shared by rows with identical columns
  static constexpr Index kJoint = 2;  // variance of the joint term
  static constexpr Index kLengths = 3;

  Index numeric_count = 0;
  Index dimension = 0;   // length scales: the numeric variables, then the factors
  Index term_count = 0;  // variances of shrunk terms: the numeric ones, then one for each factor

  Index curves() const { return kLengths + dimension; }
  Index terms() const { return curves() + numeric_count; }
  Index size() const { return terms() + term_count; }
};

inline double sum_noise(const Vector& hyperparameters) {
  return hyperparameters[Layout::kNoise] + hyperparameters[Layout::kSite];
}

// log x from `floor` up and its tangent below, so that zeros are accepted; x itself if floor is 0.
void apply_log_transform(double floor, VectorRef values);

// Maps a fit's columns to the trend's features, the curves' ranks and the joint term's coordinates.
class Basis {
 public:
  static constexpr Index kUnpenalised = -1;

  explicit Basis(const Structure& structure) : structure_(&structure) {}
  // `sample` has rows of the columns, their extremes included. `term_root` is R with P R
  // orthonormal, for a model that is not shrunk.
  Basis(const Structure& structure, const MatrixView& sample, const Centring& centring,
        Vector log_floors, const Matrix& term_root, double rank_fraction);

  const Structure& structure() const { return *structure_; }
  Layout get_layout() const;
  const Vector& log_floors() const { return log_floors_; }
  double rank_fraction() const { return rank_fraction_; }
  // Each feature of the trend is the centred terms times a column of this matrix.
  Eigen::Map<const Matrix> term_loadings() const {
    return {term_loadings_.data(), length(structure_->terms), length(variance_indices_)};
  }
  // Each feature's index among the term variances, or kUnpenalised.
  const Indices& variance_indices() const { return variance_indices_; }
  // The most cosines that each numeric variable's distinct values can resolve.
  const Indices& cosine_counts() const { return cosine_counts_; }

  // The fraction of their slope that shrunk linear terms keep far beyond the data.
  void set_far_slope(double fraction) { far_slope_ = fraction; }
  Matrix compute_trend(const MatrixView& columns) const;
  struct Inputs {
    Matrix ranks;        // in [0, 1]
    Matrix coordinates;  // in [0, 1] within the data's range; then the factors' codes
  };
  Inputs compute_inputs(const MatrixView& columns) const;

  void transfer(Archive& archive);

 private:
  Matrix compute_terms(const MatrixView& columns) const;
  Vector transform_column(const MatrixView& columns, Index column) const;
  void scale_shrunk_terms(const MatrixView& sample);

  const Structure* structure_;
  // One for each column, after its transform.
  Vector log_floors_, lower_, upper_;
  Centring centring_;
  std::vector<RankWarp> warps_;
  double rank_fraction_ = 0;  // of the joint term's coordinates
  double far_slope_ = 1;
  Indices cosine_counts_;
  Vector term_loadings_;
  Indices variance_indices_;
};

// Column q - 1 gets a_q cos(q pi rank), with a_q^2 proportional to q^-3 and a total variance
// of 1.
void fill_cosines(const VectorView& ranks, MatrixRef cosines);
double get_cosine_amplitude(Index frequency);

}  // namespace modelrobust::gp
