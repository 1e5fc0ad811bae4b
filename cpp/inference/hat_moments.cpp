#include "inference/hat_moments.hpp"

#include <cmath>
#include <map>
#include <mutex>
#include <unsupported/Eigen/SpecialFunctions>
#include <utility>

#include "support/parallel.hpp"

namespace modelrobust {
namespace {

constexpr struct {
  Index knot_count = 33;  // exponents a, evenly spaced up to d / 2
  double first_knot = 1e-9;
  Index bin_count = 400;  // of t, geometrically spaced
  double first_edge = 1e-3;
} kPassGainOptions;

// For each exponent a: the factors by which the passes multiply S_xx and |S(x)|^2.
//
// (L^j)_xx ~ j^-a says that L has the eigenvalues e^-t, with t distributed as Gamma(a). The passes
// multiply each by sum_{j < passes} (1 - e^-t)^j. Averaging that avoids an alternating sum.
Matrix tabulate_pass_gains(int passes, Index variables) {
  const auto [knot_count, first_knot, bin_count, first_edge] = kPassGainOptions;
  const Vector exponents = Vector::LinSpaced(knot_count, first_knot, double(variables) / 2);
  const double range = (30 + 2 * double(variables)) / first_edge;
  Matrix gains = Matrix::Zero(knot_count, 2);
  Matrix cumulative = gains;
  double lower = 0;
  for (Index bin = 0; bin < bin_count; ++bin) {
    const double upper = first_edge * std::pow(range, double(bin) / double(bin_count - 1));
    const double remainder = -std::expm1(-(lower + upper) / 2);
    double gain = 0;
    for (int pass = 0; pass < passes; ++pass) gain = gain * remainder + 1;
    for (Index k = 0; k < knot_count; ++k) {
      for (const int power : {1, 2}) {
        const double probability = Eigen::numext::igamma(exponents[k], power * upper);
        const double mass = probability - std::exchange(cumulative(k, power - 1), probability);
        gains(k, power - 1) += mass * (power == 1 ? gain : square(gain));
      }
    }
    lower = upper;
  }
  return gains;
}

const Matrix& get_pass_gains(int passes, Index variables) {
  static std::mutex mutex;
  static std::map<std::pair<int, Index>, Matrix> tables;
  const std::scoped_lock lock(mutex);
  Matrix& table = tables[{passes, variables}];
  if (table.size() == 0) table = tabulate_pass_gains(passes, variables);
  return table;
}

}  // namespace

HatMoments compute_model_moments(const HatOperator& hat, const ModelMatrix& jacobian, double mixing,
                                 const SmoothedTerms* smoothed, const Targets* targets) {
  HatMoments moments{Vector::Zero(jacobian.rows()), Vector::Zero(jacobian.rows())};
  if (hat.rank() == 0) return moments;
  const Matrix one_pass = mixing > 0 ? smoothed->apply_one_pass(*targets) : Matrix();
  const double model_fraction = hat.spec().get_model_fraction(mixing);
  const double subtracted = hat.smooths_residuals() ? mixing : 0;
  const auto add_block = [&](Index first, const MatrixView& terms) {
    const Index count = terms.rows();
    const Matrix basis = multiply_matrices(terms, hat.root());
    Matrix smoothed_basis = basis;
    if (one_pass.size() > 0) {
      smoothed_basis -= smoothed->compute_remainder(terms, one_pass.middleRows(first, count));
    }
    for (Index j = 0; j < hat.rank(); ++j) {
      const auto q = basis.col(j).array();
      const auto smoothed_q = smoothed_basis.col(j).array();
      const auto a = model_fraction * q - subtracted * smoothed_q;
      moments.variance.segment(first, count).array() +=
          hat.model_efficiency() * a * (a + 2 * mixing * smoothed_q);
      moments.unit_leverage.segment(first, count).array() += a * q;
    }
  };
  for_each_chunk(
      jacobian.rows(),
      [&](Index begin, Index count) { jacobian.for_each_block(begin, count, add_block); },
      double(hat.rank()));
  return moments;
}

HatMoments compute_smoother_moments(const HatOperator& hat, const Targets& targets, int passes) {
  const auto smoother = hat.make_smoother(targets.get_points(), targets.options);
  Matrix sums = make_matrix(targets.get_points().size(), 2);
  sums.col(0) = smoother->get_unit_leverages();
  sums.col(1) = smoother->compute_squared_norms(hat.training().weights().cwiseInverse());
  sums = targets.combine(std::move(sums));
  if (passes > 1) {
    const Index variables = targets.training_points.variable_count();
    const Matrix& gains = get_pass_gains(passes, variables);
    const auto intervals = double(gains.rows() - 1);
    const double first_knot = kPassGainOptions.first_knot;
    const double spacing = (double(variables) / 2 - first_knot) / intervals;
    for (Index i = 0; i < sums.rows(); ++i) {
      const double ratio = hat.smooth_efficiency() * sums(i, 0) / std::max(sums(i, 1), 1e-300);
      const double position =
          ratio > 1 ? std::clamp((std::log2(ratio) - first_knot) / spacing, 0.0, intervals) : 0;
      const Index knot = std::min(Index(position), gains.rows() - 2);
      for (const Index k : {0, 1}) {
        sums(i, k) *= std::lerp(gains(knot, k), gains(knot + 1, k), position - double(knot));
      }
    }
  }
  return {sums.col(1), sums.col(0)};
}

}  // namespace modelrobust
