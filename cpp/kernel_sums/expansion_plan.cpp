// Term selection and cost model of Expansion.
#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "kernel_sums/expansion.hpp"
#include "support/order_statistics.hpp"

namespace modelrobust {
namespace {

constexpr struct ExpansionCosts {
  double packet_nanoseconds = 0.2;  // per packet operation (AMD Zen 5)
  double node_operations = 12;      // overhead per tree node
} kCosts;

// Entry q bounds a product over some axes, in any monomial of degree at most q.
using DegreeBounds = std::array<double, 5>;

}  // namespace

class Expansion::Planner {
 public:
  Planner(Expansion& expansion, double threshold, const Budget& budget)
      : expansion_(expansion), degree_(expansion.degree_), budget_(budget), min_bound_(threshold) {
    below_.emplace_back().fill(1);
    for (const Level& level : expansion.levels_) {
      below_.push_back(multiply_bounds(below_.back(), level, 0));
      min_bound_ *= level.factors.bounds()(0, 0);
    }
  }

  bool run() {
    if (!add_children(length(expansion_.levels_) - 1, below_[0])) return false;
    for (Level& level : expansion_.levels_) level.factors.truncate(level.functions);
    expansion_.truncated_norm_ = std::sqrt(truncated_norm2_);
    const double median = compute_median(Eigen::Map<const Vector>(bounds_.data(), length(bounds_)));
    for (Index term = 0; term < length(bounds_); ++term) {
      if (bounds_[term] <= median) expansion_.smallest_terms_.push_back(term);
    }
    return is_within_budget();
  }

 private:
  bool is_within_budget() const {
    return expansion_.nanoseconds(budget_.sources, budget_.targets) <= budget_.nanoseconds;
  }

  DegreeBounds multiply_bounds(const DegreeBounds& others, const Level& level,
                               Index function) const {
    DegreeBounds product{};
    for (int q = 0; q <= degree_; ++q) {
      for (int p = 0; p <= q; ++p) {
        product[q] = std::max(product[q], others[q - p] * level.factors.bounds()(function, p));
      }
    }
    return product;
  }

  // Adds the children of a node, whose functions so far have these bounds.
  bool add_children(Index k, const DegreeBounds& above) {
    Level& level = expansion_.levels_[k];
    const Index node = length(expansion_.children_);
    expansion_.children_.push_back(0);
    Index count = 0;
    for (; count < level.factors.count(); ++count) {
      const DegreeBounds child = multiply_bounds(above, level, count);
      double bound = 0;
      for (int q = 0; q <= degree_; ++q) bound = std::max(bound, child[q] * below_[k][degree_ - q]);
      if (count > 0 && bound < min_bound_) {
        truncated_norm2_ += square(bound);
        break;
      }
      if (k == 0) {
        bounds_.push_back(bound);
      } else if (!add_children(k - 1, child)) {
        return false;
      }
    }
    expansion_.children_[node] = std::uint8_t(count);
    level.nodes += count;
    level.functions = std::max(level.functions, count);
    return node % 256 != 255 || is_within_budget();
  }

  Expansion& expansion_;
  int degree_;
  Budget budget_;
  double min_bound_;
  std::vector<DegreeBounds> below_;  // of the largest product over the levels below each
  std::vector<double> bounds_;       // of each term
  double truncated_norm2_ = 0;
};

std::optional<Expansion> Expansion::plan(const Geometry& geometry, int degree, double threshold,
                                         const Budget& budget) {
  const Vector& metric = geometry.metric;
  Indices axes(metric.size());
  std::iota(axes.begin(), axes.end(), 0);
  std::ranges::stable_sort(axes, {}, [&](Index axis) { return -metric[axis]; });

  Expansion expansion;
  expansion.degree_ = degree;
  for (const Index axis : axes) {
    expansion.levels_.push_back(
        {axis, AxisFactors(metric[axis], geometry.inverse_unit[axis], degree, threshold), {}});
  }
  expansion.plan_steps(geometry.basis);
  if (!Planner(expansion, threshold, budget).run()) return {};
  return expansion;
}

void Expansion::plan_steps(const Monomials& basis) {
  monomial_indices_ = {0};
  for (Level& level : levels_) {
    Indices extended;
    for (Index below = 0; below < length(monomial_indices_); ++below) {
      Indices factors = basis.factors[monomial_indices_[below]];
      for (int power = 0; length(factors) <= degree_; ++power) {
        level.steps.push_back({below, power});
        extended.push_back(basis.find(factors));
        factors.insert(std::ranges::upper_bound(factors, level.axis), level.axis);
      }
    }
    monomial_indices_ = std::move(extended);
  }
}

double Expansion::nanoseconds(Index sources, Index targets) const {
  double per_source = 0;
  double per_target = 0;
  for (Index k = 0; k < length(levels_); ++k) {
    const Level& level = levels_[k];
    const auto steps = double(level.steps.size());
    const double series = 1.5 * double(level.factors.bounds().rows() * level.functions);
    per_source += series + 2 * double(level.nodes);
    per_target +=
        series * (degree_ + 1) +
        double(level.nodes) * (k == 0 ? steps : (k == 1 ? 1 : 2) * steps + kCosts.node_operations);
  }
  return (double(sources) * per_source + double(targets) * per_target) * kCosts.packet_nanoseconds /
         simd::kLanes<double>;
}

}  // namespace modelrobust
