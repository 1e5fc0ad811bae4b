#include "inference/support_region.hpp"

#include <bit>
#include <cmath>
#include <numbers>
#include <utility>

#include "inference/hat_operator.hpp"
#include "mean_models/least_squares.hpp"
#include "support/order_statistics.hpp"
#include "support/parallel.hpp"

namespace modelrobust {
namespace {

constexpr struct {
  Index max_reference_rows = 2048;  // distinct rows that define the ellipsoid and the neighbours
  Index max_spacing_rows = 256;     // of those, whose nearest neighbour is searched
  // Added to the correlations' diagonal: a linear constraint holds to about three digits.
  double ridge = 1e-5;
  double ellipsoid_margin = 1.25;  // on the largest squared Mahalanobis distance of a row
  double spacing_quantile = 0.95;  // of the distances between nearest neighbours
  double volume_margin = 4;        // on the volume of a ball with that radius
  double min_ball_rows = 12;       // the same ball's expected count, for uniform rows
  Index max_levels = 12;           // a variable with so few is interpolated between them
  double estimable_tolerance = 1e-7;
} kSupportOptions;

}  // namespace

SupportRegion::SupportRegion(const TrainingData& training, Indices variables)
    : variables_(std::move(variables)),
      lower_(take(training.scaling().lower, variables_)),
      upper_(take(training.scaling().upper, variables_)) {
  if (variables_.empty()) return;
  const MatrixView columns = training.columns();
  Matrix reference = columns(select_reference_rows(columns), variables_);
  find_levels(reference);
  mean_ = reference.colwise().mean();
  reference.rowwise() -= mean_.transpose();
  inverse_std_.setZero(mean_.size());
  for (Index k = 0; k < mean_.size(); ++k) {
    if (training.scaling().centring.unit[variables_[k]] == 0 || upper_[k] <= lower_[k]) continue;
    const double range = upper_[k] - lower_[k];
    inverse_std_[k] =
        std::sqrt(double(reference.rows())) / (reference.col(k) / range).norm() / range;
  }
  reference.array().rowwise() *= inverse_std_.transpose().array();
  const Matrix root = compute_whitening_root(reference);
  whitening_ = root.transpose();
  const Matrix whitened = multiply_matrices(reference, root);
  max_norm2_ = kSupportOptions.ellipsoid_margin * whitened.rowwise().squaredNorm().maxCoeff();
  tiles_.emplace(whitened, Vector::Ones(whitened.cols()));
  radius2_ = compute_radius2(whitened, training.size());
}

std::uint64_t SupportRegion::hash_row(const MatrixView& columns, Index row) const {
  std::uint64_t hash = 1;
  for (const Index k : variables_) {
    hash ^= std::bit_cast<std::uint64_t>(columns(row, k) + 0.0);  // -0 + 0 is +0
    hash = (hash ^ (hash >> 32U)) * 0x9e3779b97f4a7c15U;
    hash = (hash ^ (hash >> 29U)) * 0xbf58476d1ce4e5b9U;
  }
  return hash | 1U;
}

std::size_t SupportRegion::find_slot(std::uint64_t hash) const {
  const std::size_t mask = row_hashes_.size() - 1;
  std::size_t slot = (hash >> 20U) & mask;
  while (row_hashes_[slot] != 0 && row_hashes_[slot] != hash) slot = (slot + 1) & mask;
  return slot;
}

// Fills row_hashes_. Selecting the smallest hashes samples the distinct rows in any input order.
Indices SupportRegion::select_reference_rows(const MatrixView& columns) {
  row_hashes_.assign(std::bit_ceil(std::size_t(2 * columns.rows())), 0);
  std::vector<std::pair<std::uint64_t, Index>> distinct(columns.rows());
  for (Index i = 0; i < columns.rows(); ++i) distinct[i] = {hash_row(columns, i), i};
  Index distinct_count = 0;
  for (const auto& entry : distinct) {
    const bool is_new = std::exchange(row_hashes_[find_slot(entry.first)], entry.first) == 0;
    if (is_new) distinct[distinct_count++] = entry;
  }
  distinct.resize(distinct_count);
  const Index count = std::min(length(distinct), kSupportOptions.max_reference_rows);
  std::partial_sort(distinct.begin(), distinct.begin() + count, distinct.end());
  Indices rows(count);
  for (Index i = 0; i < count; ++i) rows[i] = distinct[i].second;
  for (Index k = 0; count < length(distinct) && k < length(variables_); ++k) {
    const auto values = columns.col(variables_[k]);
    for (const double bound : {lower_[k], upper_[k]}) {
      const Index row = std::find(values.begin(), values.end(), bound) - values.begin();
      if (row < columns.rows()) rows.push_back(row);
    }
  }
  return rows;
}

void SupportRegion::find_levels(const Matrix& reference) {
  levels_.resize(reference.cols());
  for (Index k = 0; k < reference.cols(); ++k) {
    std::vector<double>& values = levels_[k].values;
    for (const double value : reference.col(k)) {
      const auto position = std::ranges::lower_bound(values, value);
      if (position == values.end() || *position != value) values.insert(position, value);
      if (length(values) > kSupportOptions.max_levels) break;
    }
    const Index count = length(values);
    if (count < 2 || count > kSupportOptions.max_levels || count == reference.rows()) continue;
    const Eigen::Map<const Vector> sorted(values.data(), count);
    levels_[k].spacing = compute_median(sorted.tail(count - 1) - sorted.head(count - 1));
  }
}

// B, with B B' the inverse of the correlations plus the ridge.
Matrix SupportRegion::compute_whitening_root(const Matrix& standardized) {
  const Index n = standardized.rows();
  const Index d = standardized.cols();
  Matrix stacked(n + d, d);
  stacked.topRows(n) = standardized / std::sqrt(double(n));
  stacked.bottomRows(d) = std::sqrt(kSupportOptions.ridge) * Matrix::Identity(d, d);
  const ModelMatrix matrix(std::move(stacked));
  LeastSquares solver(matrix);
  solver.solve(Vector::Ones(n + d), Vector::Zero(n + d));
  return solver.compute_inverse_root();
}

// The rows' own spacing, but at least that of uniform rows: near-replicates resolve no finer gap.
double SupportRegion::compute_radius2(const Matrix& whitened, Index row_count) const {
  Vector spacings2(std::min(whitened.rows(), kSupportOptions.max_spacing_rows));
  const Vector metric = Vector::Ones(whitened.cols());
  std::vector<Tiles::Neighbour> nearest;
  Vector point;
  for (Index i = 0; i < spacings2.size(); ++i) {
    point = whitened.row(i);
    tiles_->find_nearest(point.data(), metric, 2, -1, nearest);
    spacings2[i] = nearest.back().distance2;
  }
  const double spacing2 = select_order_statistic(
      spacings2, std::ceil(kSupportOptions.spacing_quantile * double(spacings2.size() - 1)));
  // The whitened variances sum to the number of unconstrained dimensions.
  const double d = std::max(std::round(whitened.squaredNorm() / double(whitened.rows())), 1.0);
  double log_ball_volume = std::fmod(d, 2) * std::numbers::ln2;
  for (auto k = Index(d); k > 1; k -= 2) {
    log_ball_volume += std::log(2 * std::numbers::pi / double(k));
  }
  const double fraction = kSupportOptions.min_ball_rows /
                          double(std::min(row_count, kSupportOptions.max_reference_rows));
  // A uniform variable of variance 1 has the squared range 12.
  return std::max(spacing2 * std::pow(kSupportOptions.volume_margin, 2 / d),
                  12 * std::exp((std::log(fraction) - log_ball_volume) * 2 / d));
}

bool SupportRegion::is_inside_box(const Vector& point) const {
  for (Index k = 0; k < point.size(); ++k) {
    // A bound that was converted to other units and back is still on the bound.
    const double slack = 1e-12 * (upper_[k] - lower_[k]) +
                         1e-15 * std::max(std::abs(lower_[k]), std::abs(upper_[k]));
    if (!(point[k] >= lower_[k] - slack && point[k] <= upper_[k] + slack)) return false;
  }
  return true;
}

// Moves each coordinate to its nearest level within one spacing. Returns whether any has one.
bool SupportRegion::snap_to_levels(Vector& point) const {
  bool is_snapped = false;
  for (Index k = 0; k < point.size(); ++k) {
    if (levels_[k].spacing == 0) continue;
    const auto get_distance = [&](double level) { return std::abs(level - point[k]); };
    const double nearest = std::ranges::min(levels_[k].values, {}, get_distance);
    if (get_distance(nearest) > levels_[k].spacing) continue;
    point[k] = nearest;
    is_snapped = true;
  }
  return is_snapped;
}

void SupportRegion::intersect(const MatrixView& columns, Flags& flags) const {
  if (variables_.empty()) return;
  const Vector metric = Vector::Ones(length(variables_));
  const auto test_rows = [&](Index begin, Index count) {
    Vector point(metric.size());
    Vector whitened(metric.size());
    std::vector<Tiles::Neighbour> nearest;
    const auto whiten = [&] {
      whitened.setZero();
      for (Index k = 0; k < point.size(); ++k) {
        whitened += (point[k] - mean_[k]) * inverse_std_[k] * whitening_.col(k);
      }
      return whitened.squaredNorm();
    };
    const auto has_neighbour = [&] {
      tiles_->find_nearest(whitened.data(), metric, 1, radius2_, nearest);
      return nearest[0].distance2 <= radius2_;
    };
    // A separate pass, whose cache misses overlap.
    std::vector<char> is_training_row(count);
    std::vector<std::uint64_t> hashes(count);
    for (Index i = 0; i < count; ++i) hashes[i] = hash_row(columns, begin + i);
    for (Index i = 0; i < count; ++i) {
      is_training_row[i] = static_cast<char>(row_hashes_[find_slot(hashes[i])] != 0);
    }
    for (Index i = begin; i < begin + count; ++i) {
      if (!flags[i] || is_training_row[i - begin] != 0) continue;
      for (Index k = 0; k < point.size(); ++k) point[k] = columns(i, variables_[k]);
      flags[i] = is_inside_box(point) && whiten() <= max_norm2_;
      if (!flags[i] || has_neighbour()) continue;
      flags[i] = snap_to_levels(point) && std::isfinite(whiten()) && has_neighbour();
    }
  };
  for_each_chunk(columns.rows(), test_rows, 200);
}

EstimableSpace::EstimableSpace(const TrainingData& training, const std::vector<bool>& aliased) {
  const ModelMatrix& model = training.model();
  LeastSquares solver(model);
  solver.solve(training.weights(), training.weights());
  const Matrix root = solver.compute_inverse_root();
  Indices terms;
  for (Index t = 0; t < model.cols(); ++t) {
    if (aliased[t] && root.row(t).isZero(0)) terms.push_back(t);
  }
  null_vectors_.setZero(model.cols(), length(terms));
  for (Index j = 0; j < length(terms); ++j) null_vectors_(terms[j], j) = 1;
  // N -= (P'WP)^- P'WP N removes what the kept terms span. The second step refines the first.
  Vector errors = Vector::Zero(length(terms));
  for (int step = 0; step < 2; ++step) {
    Matrix products = Matrix::Zero(model.cols(), length(terms));
    model.for_each_block(0, model.rows(), [&](Index first, const MatrixView& block) {
      Matrix values = multiply_matrices(block, null_vectors_);
      if (step == 1) errors = errors.cwiseMax(values.cwiseAbs().colwise().maxCoeff().transpose());
      values.array().colwise() *= training.weights().segment(first, block.rows()).array();
      products += multiply_matrices(Matrix(block.transpose()), values);
    });
    null_vectors_ -= multiply_matrices(root, multiply_matrices(Matrix(root.transpose()), products));
  }
  tolerances_ = (10 * errors).cwiseMax(kSupportOptions.estimable_tolerance);
}

Flags EstimableSpace::contains(const ModelMatrix& jacobian) const {
  Flags flags = Flags::Constant(jacobian.rows(), true);
  const Matrix magnitudes = kSupportOptions.estimable_tolerance * null_vectors_.cwiseAbs();
  jacobian.for_each_block(0, jacobian.rows(), [&](Index first, const MatrixView& block) {
    const Matrix excess = multiply_matrices(block, null_vectors_).cwiseAbs() -
                          multiply_matrices(Matrix(block.cwiseAbs()), magnitudes);
    for (Index j = 0; j < excess.cols(); ++j) {
      for (Index i = 0; i < excess.rows(); ++i) flags[first + i] &= excess(i, j) <= tolerances_[j];
    }
  });
  return flags;
}

}  // namespace modelrobust
