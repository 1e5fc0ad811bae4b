#include "selection/auto_likelihood.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

namespace modelrobust {
namespace {

constexpr struct {
  double symmetry_factor = 0.97;      // L's squared eigenvalues over its squared entries
  double max_mean_eigenvalue = 0.25;  // above which L is penalised as near interpolation
  double interpolation_penalty = 1;   // for each residual degree of freedom
  double probe_pairs = 4e6;           // pairs of rows, over all probes
  double min_log = -100;              // keeps exp from underflowing
} kLikelihoodOptions;

using Nodes = Eigen::Array<double, 32, 1>;

// Quadrature nodes x for the eigenvalues, even in log(x / (1 - x)).
struct Eigenvalues {
  Nodes log_rest = -(1 + Nodes::LinSpaced(-7, 14).exp()).log();  // log(1 - x)
  Nodes log_value = Nodes::LinSpaced(-7, 14) + log_rest;
};

const Eigenvalues& get_eigenvalue_nodes() {
  static const Eigenvalues nodes;
  return nodes;
}

// The fraction of the trace at each node, for Beta(a, b) eigenvalues with this mean, a / (a + b),
// and this mean square over mean, (a + 1) / (a + b + 1).
Nodes compute_trace_fractions(double mean, double ratio) {
  mean = std::min(mean, 0.95);
  ratio = std::clamp(ratio, mean + 0.01, 0.97);
  const double sum = (1 - ratio) / (ratio - mean);
  const Nodes logs = (mean * sum + 1) * get_eigenvalue_nodes().log_value +
                     (1 - mean) * sum * get_eigenvalue_nodes().log_rest;
  const Nodes fractions = (logs - logs.maxCoeff()).max(kLikelihoodOptions.min_log).exp();
  return fractions / fractions.sum();
}

}  // namespace

Likelihood::Likelihood(LocalSmootherOptions options, Index all_rows, std::vector<int> passes,
                       MixingPrior prior)
    : options_(std::move(options)),
      span_(double(options_.neighbour_count) / double(all_rows)),
      passes_(std::move(passes)),
      prior_(std::move(prior)),
      log_determinants_(prior_.values.size() * length(passes_), Nodes::SizeAtCompileTime),
      traces_(length(passes_), Nodes::SizeAtCompileTime) {
  const Nodes per_trace = (-get_eigenvalue_nodes().log_value).exp();
  Index row = 0;
  for (Index k = 0; k < length(passes_); ++k) {
    const Nodes kept =
        1 - (passes_[k] * get_eigenvalue_nodes().log_rest).max(kLikelihoodOptions.min_log).exp();
    traces_.row(k) = kept * per_trace;
    for (const double mixing : prior_.values) {
      log_determinants_.row(row++) = Nodes(-(1 - mixing * kept).log() * per_trace);
    }
  }
}

void Likelihood::set_rows(SearchRows rows) {
  rows_ = std::move(rows);
  point_set_.emplace(rows_.points);
  options_.neighbour_count = Index(std::ceil(span_ * double(rows_.size()) - 1e-5));
  const Index rank = rows_.basis.cols();
  pure_error_ = rows_.exact ? rows_.within_squares : 0;
  all_squares_ = rows_.weights.dot(rows_.values.cwiseAbs2()) + pure_error_;
  residual_dof_ = double(rows_.size() - rank) + (rows_.exact ? rows_.within_dof : 0);

  // Sums of basis vectors with scattered signs give L's trace on the basis nearly as well as the
  // vectors themselves.
  const Index probes =
      std::min(rank, 1 + Index(kLikelihoodOptions.probe_pairs / square(double(rows_.size() + 1))));
  probes_.setZero(rows_.size(), probes);
  for (Index t = 0; t < rank; ++t) {
    const double sign = std::popcount(std::size_t(t / probes)) % 2 == 0 ? 1 : -1;
    probes_.col(t % probes) += sign * rows_.basis.col(t);
  }
}

Likelihood::Sums Likelihood::compute_kernel_sums(const Vector& bandwidth) const {
  LocalSmootherOptions options = options_;
  options.bandwidth = bandwidth;
  const auto smoother = make_local_smoother(*point_set_, options);
  const Vector& w = rows_.weights;
  smoother->set_weights(w);
  Sums sums{0, 0, Vector(length(passes_))};

  // `left` is (I - L)^done e. An odd number of passes takes its product with the one before.
  Vector left = rows_.values;
  Vector smoothed(left.size());
  int done = 0;
  for (Index k = 0; k < length(passes_); ++k) {
    for (; 2 * done < passes_[k]; ++done) {
      smoother->apply(left, smoothed);
      left -= smoothed;
    }
    sums.left[k] = w.dot(left.cwiseAbs2());
    if (passes_[k] % 2 == 1) sums.left[k] += std::max(w.dot(left.cwiseProduct(smoothed)), 0.0);
  }

  sums.trace = w.dot(smoother->get_unit_leverages());
  sums.squares = w.dot(smoother->compute_squared_norms(w.cwiseInverse()));
  Matrix probed(probes_.rows(), probes_.cols());
  smoother->apply_to_columns(probes_, probed);
  for (Index j = 0; j < probed.cols(); ++j) {
    sums.trace -= w.dot(probed.col(j).cwiseProduct(probes_.col(j)));
    sums.squares -= w.dot(probed.col(j).cwiseAbs2());
  }
  return sums;
}

Likelihood::Table Likelihood::tabulate(const Vector& bandwidth) const {
  const auto eigenvalue_count = double(rows_.size() - rows_.basis.cols());
  if (eigenvalue_count < 1 || !(all_squares_ > 0)) {
    return {Eigen::ArrayXXd::Constant(prior_.values.size(), 1, kInfinity), {}, {}};
  }
  const Sums sums = compute_kernel_sums(bandwidth);
  const double trace = std::max(sums.trace, 1e-6);
  const Vector spectrum =
      trace * compute_trace_fractions(trace / eigenvalue_count,
                                      kLikelihoodOptions.symmetry_factor * sums.squares / trace);

  Table table{{}, {}, traces_ * spectrum};
  const Vector change = (sums.left.array() + pure_error_) / all_squares_ - 1;
  table.unexplained = 1 + (prior_.values * change.transpose()).array();
  const double excess_trace =
      square(std::max(trace / residual_dof_ - kLikelihoodOptions.max_mean_eigenvalue, 0.0));
  table.deviances = residual_dof_ * (table.unexplained.log() +
                                     kLikelihoodOptions.interpolation_penalty * excess_trace);
  table.deviances.reshaped() += (log_determinants_ * spectrum).array();
  return table;
}

Evidence Likelihood::at(const Vector& bandwidth) const {
  const Table table = tabulate(bandwidth);
  if (!table.deviances.allFinite()) return {};
  const double minimum = table.deviances.minCoeff();
  Eigen::ArrayXXd posterior =
      (0.5 * (minimum - table.deviances)).max(kLikelihoodOptions.min_log).exp();
  posterior.colwise() *= prior_.fractions.array();

  const Vector masses = posterior.colwise().sum();
  double position = 0;
  for (Index k = 0; k < masses.size(); ++k) position += double(k) * masses[k] / masses.sum();
  const Index k = std::lround(position);
  const auto given_passes = posterior.col(k) / masses[k];
  const double unexplained = (given_passes * table.unexplained.col(k)).sum();
  return {.deviance = minimum - 2 * std::log(masses.mean()),
          .passes = passes_[k],
          .mixing = (given_passes * prior_.values.array()).sum(),
          .unexplained = unexplained,
          .noise = unexplained * all_squares_ / residual_dof_,
          .dof = table.dof[k]};
}

}  // namespace modelrobust
