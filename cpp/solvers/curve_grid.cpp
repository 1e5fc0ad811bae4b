#include "solvers/curve_grid.hpp"

#include <algorithm>
#include <array>
#include <cmath>

namespace modelrobust {
namespace {

// Distances are in ranges of the input. Checked with bench/nonlinear_optimality.py.
constexpr struct {
  Index width = 32;       // locations for each slope
  Index slope_count = 6;  // of each sign, doubling from the first
  double min_slope = 2;
  double margin = 2;  // by which the locations extend beyond the data, in units of 1 / slope
  Index max_starts = 8;
} kCurveGridOptions;

constexpr Index kMaxGridSize = 2 * kCurveGridOptions.slope_count * kCurveGridOptions.width;

// The shape of a curve at each point of a grid. Fits of one dilution series share it.
struct CurveGrid {
  struct Key {
    BuiltinCurve::Kind kind;
    bool has_both_signs;
    std::array<double, 3> fixed;  // the location, slope and extra slots; infinite if free

    bool operator==(const Key&) const = default;
  };

  void build(const BuiltinCurve& curve);
  std::pair<double, double> get_point(Index row, Index column, double lower, double upper) const;

  Key key{};
  Vector inputs;
  Index rows_per_sign = 0;
  Matrix points;  // a column of slots for each point
  Matrix shapes;  // a row for each point, and a column for each distinct input
  Indices column_of_row{};
};

// The location and the slope, for inputs between `lower` and `upper`.
std::pair<double, double> CurveGrid::get_point(Index row, Index column, double lower,
                                               double upper) const {
  const double sign = row < rows_per_sign ? 1 : -1;
  const double fraction = double(column) / double(kCurveGridOptions.width - 1);
  const double range = upper > lower ? upper - lower : 1;
  if (key.kind == BuiltinCurve::Kind::kExponentialDecay) {
    const double rate = 0.05 * std::pow(4000.0, fraction) / range;
    return {0,
            sign * std::min(rate, 100 / std::max({-sign * lower, -sign * upper, lower, 1e-300}))};
  }
  const double slope =
      key.kind == BuiltinCurve::Kind::kMichaelisMenten
          ? 1
          : std::ldexp(kCurveGridOptions.min_slope, int(row % rows_per_sign)) / range;
  const double margin = kCurveGridOptions.margin / slope;
  return {lower - margin + fraction * (range + 2 * margin), sign * slope};
}

void CurveGrid::build(const BuiltinCurve& curve) {
  using enum BuiltinCurve::Kind;
  double lower = kInfinity, upper = -kInfinity;
  for (double input : inputs) {
    if (key.kind == kMichaelisMenten) input = std::log(input);
    if (!(input > BuiltinCurve::kLogZero)) continue;
    lower = std::min(lower, input);
    upper = std::max(upper, input);
  }
  if (lower > upper) lower = upper = 0;
  const bool has_one_row = key.kind == kMichaelisMenten || key.kind == kExponentialDecay;
  rows_per_sign = has_one_row ? 1 : kCurveGridOptions.slope_count;
  const Index size = (key.has_both_signs ? 2 : 1) * rows_per_sign * kCurveGridOptions.width;
  points.resize(BuiltinCurve::kExtra + 1, size);
  std::vector<double> distinct(inputs.begin(), inputs.end());
  std::ranges::sort(distinct);
  distinct.erase(std::unique(distinct.begin(), distinct.end()), distinct.end());
  for (const double input : inputs)
    column_of_row.push_back(std::ranges::lower_bound(distinct, input) - distinct.begin());
  shapes.resize(size, length(distinct));
  const Index padded = round_up(length(distinct), CurveBlock::kLanes);
  distinct.resize(padded, distinct[0]);
  Matrix outputs(padded, curve.count_slots() + 1);
  for (Index g = 0; g < size; ++g) {
    const auto [location, slope] =
        get_point(g / kCurveGridOptions.width, g % kCurveGridOptions.width, lower, upper);
    const auto select = [&](Index k, double value) {
      return std::isfinite(key.fixed[k]) ? key.fixed[k] : value;
    };
    points.col(g) << 0, 1, select(0, location), select(1, slope), select(2, 0);
    curve.evaluate(&points(0, g), {distinct.data(), outputs.data(), padded, padded});
    shapes.row(g) = outputs.col(BuiltinCurve::kTop).head(shapes.cols());
  }
}

const CurveGrid& get_curve_grid(const CurveProblem& problem) {
  using enum BuiltinCurve::Kind;
  const NonlinearSpec& spec = problem.spec();
  const Indices& slots = spec.slots[0];
  CurveGrid::Key key{spec.builtin->kind(), true, {kInfinity, kInfinity, kInfinity}};
  for (Index slot = BuiltinCurve::kLocation; slot < length(slots); ++slot) {
    if (slots[slot] >= 0 && !spec.is_free(slots[slot])) {
      key.fixed[slot - BuiltinCurve::kLocation] = spec.lower[slots[slot]];
    }
  }
  // A logistic curve with free asymptotes is the same curve for either sign of its slope.
  key.has_both_signs = spec.is_free(slots[BuiltinCurve::kSlope]) &&
                       !(key.kind == kLogLogistic4 && spec.is_free(slots[BuiltinCurve::kBottom]) &&
                         spec.is_free(slots[BuiltinCurve::kTop]));
  thread_local CurveGrid grid;
  const auto inputs = problem.inputs().col(0);
  if (grid.key != key || grid.inputs.size() != inputs.size() || grid.inputs != inputs) {
    CurveGrid built{key, inputs, 0, {}, {}};
    built.build(*spec.builtin);
    grid = std::move(built);
  }
  return grid;
}

}  // namespace

std::vector<CurveStart> find_curve_starts(const CurveProblem& problem, double max_ratio) {
  constexpr Index kWidth = kCurveGridOptions.width;
  const CurveGrid& grid = get_curve_grid(problem);
  const Index size = grid.shapes.rows();
  Eigen::Matrix2Xd totals = Eigen::Matrix2Xd::Zero(2, grid.shapes.cols());  // of w and w y
  double w = 0, wy = 0, wyy = 0;
  for (Index i = 0; i < problem.count_rows(); ++i) {
    const double weight = problem.weights()[i], centred = problem.response()[i] - problem.centre();
    totals.col(grid.column_of_row[i]) += Eigen::Vector2d(weight, weight * centred);
    w += weight;
    wy += weight * centred;
    wyy += weight * square(centred);
  }
  const AsymptoteSolver solver(problem.spec(), problem.centre());

  // The sums for c have cancelled if the shape is 1 throughout.
  const double min_cc = solver.is_free[0] > 0 ? 1e-10 * w : -kInfinity;

  std::array<double, kMaxGridSize> costs, bottoms, tops;  // NOLINT(*-member-init)
  using Strip = Eigen::Array<double, 4 * CurveBlock::kLanes, 1>;
  for (Index first = 0; first < size; first += Strip::RowsAtCompileTime) {
    Strip s = Strip::Zero(), ss = s, sy = s;
    for (Index i = 0; i < totals.cols(); ++i) {
      const Eigen::Map<const Strip> shape(&grid.shapes(first, i));
      const Strip weighted = totals(0, i) * shape;
      s += weighted;
      ss += weighted * shape;
      sy += totals(1, i) * shape;
    }
    for (Index k = 0; k < s.size(); ++k) {
      const ShapeSums sums{w - 2 * s[k] + ss[k], s[k] - ss[k], ss[k], wy - sy[k], sy[k]};
      const auto [bottom, top] = solver.solve(sums);
      const double cost = wyy + bottom * (bottom * sums.cc + 2 * (top * sums.cs - sums.cy)) +
                          top * (top * sums.ss - 2 * sums.sy);
      costs[first + k] =
          sums.cc > min_cc ? std::min(kInfinity, std::abs(cost)) : kInfinity;  // not NaN
      bottoms[first + k] = bottom;
      tops[first + k] = top;
    }
  }

  const double max_cost = max_ratio * Eigen::Map<Vector>(costs.data(), size).minCoeff();
  const auto is_local_minimum = [&](Index g) {
    const Index row = g / kWidth, column = g % kWidth;
    if ((column > 0 && costs[g - 1] <= costs[g]) ||
        (column < kWidth - 1 && costs[g + 1] < costs[g]))
      return false;
    // Duplicates of a fixed slope count once.
    return row % grid.rows_per_sign == 0 || costs[g - kWidth] != costs[g];
  };
  Indices minima;
  minima.reserve(kWidth);
  for (Index g = 0; g < size; ++g) {
    if (costs[g] <= max_cost && is_local_minimum(g)) minima.push_back(g);
  }
  std::ranges::sort(minima, {}, [&](Index g) { return std::pair(costs[g], g); });
  minima.resize(std::min(length(minima), kCurveGridOptions.max_starts));

  const NonlinearSpec& spec = problem.spec();
  std::vector<CurveStart> starts;
  starts.reserve(minima.size());
  for (const Index g : minima) {
    Vector coefficients = spec.start;
    for (Index slot = 0; slot < length(spec.slots[0]); ++slot) {
      if (!spec.is_free(spec.slots[0][slot])) continue;
      coefficients[spec.slots[0][slot]] =
          slot > BuiltinCurve::kTop
              ? grid.points(slot, g)
              : problem.centre() + (slot == BuiltinCurve::kTop ? tops : bottoms)[g];
    }
    starts.push_back({costs[g], std::move(coefficients)});
  }
  return starts;
}

}  // namespace modelrobust
