#include "inference/trace.hpp"

#include <Eigen/Cholesky>
#include <cmath>
#include <random>

#include "smoothers/local/direct_smoother.hpp"
#include "support/parallel.hpp"

namespace modelrobust {
namespace {

constexpr struct {
  Index max_dense_rows = 500;      // up to which the trace is exact
  double rows_per_dof = 60;        // of one pass, in the subsample
  double probe_tolerance = 0.005;  // the relative standard error at which probing stops
  Index probe_block_size = 4;      // probes smoothed in one call
  Index column_block_size = 8;     // columns of Q smoothed in one call
  double max_probes = 2000;        // whatever the standard error
} kTraceOptions;

// A subsample: each row is drawn with a probability in proportion to its leverage and weighted
// by the inverse. Drawing at even steps along the tiles' order spreads them evenly.
struct LeverageSample {
  Indices rows;
  Vector inflation;
};

LeverageSample draw_leverage_sample(const PointSet& point_set, const LocalSmootherOptions& options,
                                    const Vector& leverages) {
  const double expected =
      std::max(double(kTraceOptions.max_dense_rows), kTraceOptions.rows_per_dof * leverages.sum());
  const auto n = double(point_set.size());
  // A tenth is drawn evenly, for the rows that only the model weighs.
  const double slope = 0.9 * expected / leverages.sum();
  const double floor = options.neighbour_count > 0 ? expected / n : 0.1 * expected / n;
  const auto tiles = point_set.get_tiles(Geometry(options.kernel, options.bandwidth, 0).metric);
  Indices rows;
  std::vector<double> inflation;
  double drawn = 0.5;
  for (const Index row : tiles->rows()) {
    const double by_leverage =
        options.neighbour_count > 0 ? 0 : slope * leverages[row];  // spans count rows
    const double probability = n <= 1.5 * expected ? 1 : std::min(by_leverage + floor, 1.0);
    drawn += probability;
    if (drawn < 1) continue;
    drawn -= 1;
    rows.push_back(row);
    inflation.push_back(1 / probability);
  }
  return {rows, Eigen::Map<Vector>(inflation.data(), length(inflation))};
}

Matrix compute_power(const Matrix& matrix, int exponent) {
  if (exponent == 1) return matrix;
  if (exponent % 2 == 1) return multiply_matrices(compute_power(matrix, exponent - 1), matrix);
  const Matrix root = compute_power(matrix, exponent / 2);
  return multiply_matrices(root, root);
}

// tr S (I - A) = c tr L + tr(S (I - A) - c L). The first part is known exactly. For the right c the
// second is small, and is estimated on a subsample: densely if it is small, or by random probes.
double estimate_multipass_gain(const HatOperator& hat, const Tuning& tuning,
                               const Vector& leverages) {
  const TrainingData& training = hat.training();
  const LocalSmootherOptions full =
      hat.spec().make_smoother_options(tuning.bandwidth, training.size(), 1);
  const LeverageSample sample = draw_leverage_sample(training.point_set(), full, leverages);
  const Index n = length(sample.rows);
  const PointSet point_set(take_rows(training.point_set().points(), sample.rows));
  const Vector weights = take(hat.smooth_weights(), sample.rows).cwiseProduct(sample.inflation);
  const Vector roots =
      take(training.weights(), sample.rows).cwiseProduct(sample.inflation).cwiseSqrt();

  Matrix basis(n, hat.smooths_residuals() ? hat.rank() : 0);
  Matrix dual(basis.cols(), n);  // A = basis * dual
  if (basis.cols() > 0) {
    for (Index j = 0; j < basis.cols(); ++j)
      basis.col(j) = take(hat.compute_basis_column(j), sample.rows);
    dual = basis.transpose() *
           take(hat.model_weights(), sample.rows).cwiseProduct(sample.inflation).asDiagonal();
    Matrix products = dual * basis;
    products.diagonal().array() += 1e-9;
    dual = products.llt().solve(dual);
  }

  LocalSmootherOptions options = hat.spec().make_smoother_options(tuning.bandwidth, n, 1);
  options.tolerance = 1e-3;
  options.is_reused = true;
  const double one_pass = leverages.sum();
  if (n <= 2 * kTraceOptions.max_dense_rows) {
    DirectSmoother smoother(point_set, point_set, options);
    smoother.set_weights(weights);
    const Matrix dense = smoother.to_dense();
    // S = I - R^passes, and tr XY needs no matrix product.
    const Matrix remainder = Matrix::Identity(n, n) - dense;
    const Matrix half = compute_power(remainder, tuning.passes / 2);
    const Matrix rest = tuning.passes % 2 == 0 ? half : multiply_matrices(half, remainder);
    const double ratio = (double(n) - half.cwiseProduct(rest.transpose()).sum()) / dense.trace();
    const Matrix smoothed = basis - multiply_matrices(half, multiply_matrices(rest, basis));
    return ratio * one_pass - dual.cwiseProduct(smoothed.transpose()).sum();
  }

  const std::unique_ptr<LocalSmoother> smoother = make_local_smoother(point_set, options);
  smoother->set_weights(weights);
  std::mt19937_64 random(0);  // NOLINT(bugprone-random-generator-seed): results must repeat
  Matrix signs(n, kTraceOptions.probe_block_size);
  Matrix one_pass_probes(n, kTraceOptions.probe_block_size);
  Matrix all_pass_probes(n, kTraceOptions.probe_block_size);
  Eigen::Array2d traces = Eigen::Array2d::Zero();
  Eigen::Array3d products = Eigen::Array3d::Zero();
  for (double probes = kTraceOptions.probe_block_size;; probes += kTraceOptions.probe_block_size) {
    for (double& sign : signs.reshaped()) sign = (random() & 1) != 0 ? 1 : -1;
    const Matrix z = roots.cwiseInverse().asDiagonal() * signs;
    const Matrix modelled = basis * (dual * z).eval();
    smoother->apply_to_columns(z, one_pass_probes);
    smoother->apply_to_columns(compute_multipass_inputs(*smoother, z - modelled, tuning.passes),
                               all_pass_probes);
    one_pass_probes =
        roots.asDiagonal() * (one_pass_probes - modelled);  // L - A, whose trace is known as well
    all_pass_probes = roots.asDiagonal() * all_pass_probes;
    traces += Eigen::Array2d(signs.cwiseProduct(one_pass_probes).sum(),
                             signs.cwiseProduct(all_pass_probes).sum());
    products += Eigen::Array3d(one_pass_probes.squaredNorm(),
                               one_pass_probes.cwiseProduct(all_pass_probes).sum(),
                               all_pass_probes.squaredNorm());
    const double c = products[1] / products[0];
    const double gain =
        c * (one_pass - double(basis.cols())) + (traces[1] - c * traces[0]) / probes;
    // One probe of a matrix M has a variance of at most 2 |M|^2.
    const double error = std::sqrt(2 * std::max(products[2] - c * products[1], 0.0)) / probes;
    if (!(error > kTraceOptions.probe_tolerance * (gain + double(basis.cols()))) ||
        probes >= kTraceOptions.max_probes)
      return gain;
  }
}

}  // namespace

double compute_trace_gain(const HatOperator& hat, const Tuning& tuning, LocalSmoother& smoother) {
  const Index n = hat.training().size();
  double gain = hat.smooths_residuals() ? 0 : -double(hat.rank());
  const Vector leverages =
      evaluate_vector(hat.smooth_weights().cwiseProduct(smoother.get_unit_leverages()));
  if (tuning.passes > 1 && n > kTraceOptions.max_dense_rows)
    return gain + estimate_multipass_gain(hat, tuning, leverages);

  const Matrix dense =
      tuning.passes > 1 ? hat.compute_smoother_rows(hat.training().point_set(), tuning) : Matrix();
  gain += tuning.passes > 1 ? dense.trace() : parallel_sum(leverages);
  // tr S A = sum over Q's columns q of q' V S q
  for (Index first = 0; hat.smooths_residuals() && first < hat.rank();
       first += kTraceOptions.column_block_size) {
    Matrix columns = make_matrix(n, std::min(kTraceOptions.column_block_size, hat.rank() - first));
    for (Index j = 0; j < columns.cols(); ++j) columns.col(j) = hat.compute_basis_column(first + j);
    Matrix smooth = make_matrix(n, columns.cols());
    if (tuning.passes > 1) {
      smooth.noalias() = dense * columns;
    } else {
      smoother.apply_to_columns(columns, smooth);
    }
    for (Index j = 0; j < columns.cols(); ++j) {
      gain -= parallel_sum(columns.col(j).array() * hat.model_weights().array() *
                           smooth.col(j).array());
    }
  }
  return gain;
}

}  // namespace modelrobust
