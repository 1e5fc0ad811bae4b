#include "selection/auto_search.hpp"

#include <algorithm>
#include <cmath>
#include <deque>

#include "support/job.hpp"
#include "support/order_statistics.hpp"

namespace modelrobust {
namespace {

constexpr struct {
  double max_bandwidth = 20;        // in ranges of the variable
  double grid_start = 0.9;          // the widest bandwidth of the geometric grid
  double grid_ratio = 1.45;         // between its successive bandwidths
  double grid_dof_fraction = 0.8;   // of the residual degrees of freedom, at which it ends
  double single_bandwidth = 0.25;   // of one variable that is smoothed alone
  double pair_bandwidth = 0.35;     // of two
  double subset_prior = 0.15;       // the prior probability of those subsets
  Index max_paired_variables = 12;  // with more, only the best one is paired
  double unequal_penalty = 1;       // deviance, for unequal bandwidths
  double unequal_width = 0.3;       // of that penalty, in sharpness
  double low_dof_penalty = 2;       // for a smooth that is nearly the model alone
  double low_dof_scale = 20;        // the degrees of freedom below which it applies
  double scale_step = 1.25;         // the ratio by which all bandwidths move together
  double sharpness_step = 0.35;     // by which one bandwidth moves
  double deviance_cutoff = 4;       // above the best, where a line search ends
  int max_steps = 12;               // of a line search, each direction
} kSearchOptions;

// log(2 / b) for a narrow bandwidth, and 1 / b for a wide one, which then matters little.
double sharpness(double bandwidth) { return std::asinh(1 / bandwidth); }

// -2 log of the mean likelihood.
double compute_marginal_deviance(const std::vector<double>& deviances) {
  const Eigen::Map<const Eigen::ArrayXd> all(deviances.data(), length(deviances));
  const double minimum = all.minCoeff();
  if (!std::isfinite(minimum)) return minimum;
  return minimum - 2 * std::log((0.5 * (minimum - all)).max(-100.0).exp().mean());
}

// The posterior mean position, from costs at 0, 1, 2, ... A posterior too narrow for them to
// resolve is taken to be Gaussian.
double compute_mean_position(const std::deque<double>& costs) {
  const Index best = std::ranges::min_element(costs) - costs.begin();
  if (!std::isfinite(costs[best])) return double(best);
  if (best > 0 && best + 1 < length(costs)) {
    const double curvature = costs[best - 1] - 2 * costs[best] + costs[best + 1];
    if (curvature > 6 && std::isfinite(curvature)) {
      return double(best) + 0.5 * (costs[best - 1] - costs[best + 1]) / curvature;
    }
  }
  double mass = 0, moment = 0;
  for (Index i = 0; i < length(costs); ++i) {
    const double weight = std::exp(0.5 * (costs[best] - costs[i]));
    mass += weight;
    moment += weight * double(i);
  }
  return moment / mass;
}

}  // namespace

BandwidthSearch::BandwidthSearch(const Likelihood& likelihood, bool shared, double bandwidth_factor)
    : likelihood_(likelihood), shared_(shared), bandwidth_factor_(bandwidth_factor) {}

Vector BandwidthSearch::clamp_bandwidth(const Vector& bandwidth) const {
  return bandwidth.cwiseMax(lower_bounds_).cwiseMin(kSearchOptions.max_bandwidth);
}

BandwidthSearch::Candidate BandwidthSearch::evaluate(const Vector& bandwidth) const {
  throw_if_cancelled();
  Candidate candidate{bandwidth, likelihood_.at(bandwidth_factor_ * bandwidth)};
  const Vector sharp = bandwidth.unaryExpr(&sharpness);
  const auto apart = (sharp.array() - compute_median(sharp)) / kSearchOptions.unequal_width;
  candidate.cost = candidate.evidence.deviance +
                   kSearchOptions.unequal_penalty * (1 + apart.square()).log().sum();
  candidate.cost += kSearchOptions.low_dof_penalty *
                    std::log(1 + kSearchOptions.low_dof_scale / (candidate.evidence.dof + 0.1));
  return candidate;
}

// A narrower fit looks fine at the rows, and swings between them. Passes narrow it further.
void BandwidthSearch::find_lower_bounds() {
  const double gaps = std::max(0.8, 0.6 * std::pow(likelihood_.get_max_passes(), 0.25));
  lower_bounds_ = gaps * compute_median_gaps(likelihood_.rows().points);
  shared_ = shared_ || lower_bounds_.size() == 1;
  if (shared_) lower_bounds_.setConstant(lower_bounds_.minCoeff());
}

bool BandwidthSearch::is_at_lower_bound() const {
  return (current_.bandwidth.array() < 1.01 * lower_bounds_.array() && lower_bounds_.array() < 0.25)
      .any();
}

void BandwidthSearch::update_rows() {
  find_lower_bounds();
  current_ = evaluate(clamp_bandwidth(current_.bandwidth));
}

double BandwidthSearch::scan_geometric_grid() {
  const auto grid_point = [&](double i) {
    return clamp_bandwidth(Vector::Constant(
        lower_bounds_.size(), kSearchOptions.grid_start * std::pow(kSearchOptions.grid_ratio, -i)));
  };
  const SearchRows& rows = likelihood_.rows();
  const double max_dof = kSearchOptions.grid_dof_fraction * double(rows.size() - rows.basis.cols());
  std::deque<double> costs;
  std::vector<double> deviances;
  for (int i = 0; i == 0 || grid_point(i) != grid_point(i - 1); ++i) {
    const Candidate candidate = evaluate(grid_point(i));
    costs.push_back(candidate.cost);
    deviances.push_back(candidate.evidence.deviance);
    if (candidate.evidence.dof >= max_dof || !std::isfinite(candidate.cost)) break;
  }
  current_ = evaluate(grid_point(compute_mean_position(costs)));
  return compute_marginal_deviance(deviances);
}

// A departure in a few of many variables is invisible at a bandwidth that is narrow in all.
double BandwidthSearch::scan_subsets() {
  const Index d = lower_bounds_.size();
  std::vector<double> deviances;
  const auto try_narrow = [&](Index first, Index second, double narrow) {
    Vector bandwidth = Vector::Constant(d, kSearchOptions.max_bandwidth);
    bandwidth[first] = bandwidth[second] = narrow;
    const Candidate candidate = evaluate(clamp_bandwidth(bandwidth));
    deviances.push_back(candidate.evidence.deviance);
    if (candidate.cost < current_.cost) current_ = candidate;
  };
  for (Index k = 0; k < d; ++k) try_narrow(k, k, kSearchOptions.single_bandwidth);
  const Index best_variable = std::ranges::min_element(deviances) - deviances.begin();
  for (Index second = 1; second < d && d > 2; ++second) {
    for (Index first = 0; first < second; ++first) {
      if (d > kSearchOptions.max_paired_variables && first != best_variable &&
          second != best_variable)
        continue;
      try_narrow(first, second, kSearchOptions.pair_bandwidth);
    }
  }
  return compute_marginal_deviance(deviances);
}

double BandwidthSearch::search_coarsely() {
  find_lower_bounds();
  const double grid_deviance = scan_geometric_grid();
  if (shared_) return grid_deviance;
  return compute_marginal_deviance(
      {grid_deviance - 2 * std::log(2 * (1 - kSearchOptions.subset_prior)),
       scan_subsets() - 2 * std::log(2 * kSearchOptions.subset_prior)});
}

double BandwidthSearch::search_subsets() {
  return shared_ ? kInfinity : scan_subsets() - 2 * std::log(kSearchOptions.subset_prior);
}

// line(t) gives the bandwidths t steps from here. It is searched in each direction until the
// posterior is negligible.
template <class Line>
void BandwidthSearch::search_line(const Line& line) {
  std::deque<double> costs{current_.cost};
  Candidate best = current_;
  int first = 0;
  for (const int direction : {1, -1}) {
    Vector last = current_.bandwidth;
    for (int i = 1; i <= kSearchOptions.max_steps; ++i) {
      if ((direction > 0 ? costs.back() : costs.front()) >
          best.cost + kSearchOptions.deviance_cutoff)
        break;
      const Vector bandwidth = clamp_bandwidth(line(direction * i));
      if (bandwidth.isApprox(last, 1e-6)) break;
      last = bandwidth;
      const Candidate candidate = evaluate(bandwidth);
      if (candidate.cost < best.cost) best = candidate;
      if (direction > 0) {
        costs.push_back(candidate.cost);
      } else {
        costs.push_front(candidate.cost);
        --first;
      }
    }
  }
  const Candidate mean = evaluate(clamp_bandwidth(line(first + compute_mean_position(costs))));
  current_ = mean.cost < best.cost + kSearchOptions.deviance_cutoff ? mean : best;
}

void BandwidthSearch::search_common_scale() {
  const Vector from = current_.bandwidth;
  search_line([&](double t) -> Vector { return from * std::pow(kSearchOptions.scale_step, -t); });
}

void BandwidthSearch::search_each_axis() {
  for (Index k = 0; k < lower_bounds_.size() && !shared_; ++k) {
    const Vector from = current_.bandwidth;
    search_line([&](double t) {
      Vector bandwidth = from;
      bandwidth[k] =
          1 / std::sinh(std::max(sharpness(from[k]) + kSearchOptions.sharpness_step * t, 1e-3));
      return bandwidth;
    });
  }
}

}  // namespace modelrobust
