#include "kernel_sums/convolution.hpp"

#include <algorithm>
#include <cmath>

#include "support/parallel.hpp"

namespace modelrobust {
namespace {

constexpr struct ConvolutionOptions {
  Index window_size = 48;      // output nodes per matrix product
  double cutoff_radius = 6.5;  // in bandwidths: exp(-42) is below rounding
} kConvolution;

Index count_cutoff_nodes(const Axis& axis, double metric) {
  const auto last = double(axis.nodes - 1);
  return static_cast<Index>(std::min(std::ceil(kConvolution.cutoff_radius * last / metric), last));
}

}  // namespace

Index Convolution::count_taps(const Axis& axis, double metric) {
  if (!axis.is_even()) return axis.nodes;
  return std::min(axis.nodes, kConvolution.window_size + 2 * count_cutoff_nodes(axis, metric));
}

Convolution::Convolution(const Lattice& lattice, const Geometry& geometry, bool squared)
    : lattice_(lattice), filters_(lattice.axes().size()) {
  for (Index k = 0; k < length(filters_); ++k) {
    const Axis& axis = lattice.axes()[k];
    const Index rows = axis.is_even() ? std::min(kConvolution.window_size, axis.nodes) : axis.nodes;
    const Index margin = axis.is_even() ? count_cutoff_nodes(axis, geometry.metric[k]) : 0;
    const Index columns = rows + 2 * margin;
    // Between even nodes the offset depends on the diagonal alone.
    Eigen::ArrayXd offsets;
    if (axis.is_even()) {
      const auto limit = double(rows - 1 + margin);
      offsets =
          Eigen::ArrayXd::LinSpaced(rows + columns - 1, limit, -limit) / double(axis.nodes - 1);
    } else {
      const Eigen::Map<const Vector> levels(axis.levels.data(), rows);
      offsets.resize(rows * rows);
      for (Index j = 0; j < rows; ++j) offsets.segment(j * rows, rows) = levels[j] - levels.array();
    }
    Vector taps = (offsets * geometry.metric[k]).square() * (squared ? 2 : 1);
    apply_kernel(Kernel::kGaussian, taps);
    for (int power = 0; power <= std::max(2, 2 * geometry.basis.degree); ++power) {
      Filter& filter = filters_[k].emplace_back(Filter{Matrix(rows, columns), margin});
      for (Index j = 0; j < columns; ++j) {
        filter.weights.col(j) = taps.segment(axis.is_even() ? columns - 1 - j : j * rows, rows);
      }
      taps.array() *= offsets * geometry.inverse_unit[k];
    }
  }
}

// The filtered axis becomes the fastest, so that every step is a matrix product and d steps restore
// the layout.
Vector Convolution::filter_slowest_axis(const Vector& field, Index nodes,
                                        const Filter& filter) const {
  const Index other_nodes = lattice_.size() / nodes;
  Vector result = make_vector(field.size());
  const Eigen::Map<const Matrix> in(field.data(), other_nodes, nodes);
  Eigen::Map<Matrix> out(result.data(), nodes, other_nodes);
  for (Index first = 0; first < nodes; first += filter.weights.rows()) {
    const Index rows = std::min(filter.weights.rows(), nodes - first);
    const Index begin = std::max<Index>(first - filter.margin, 0);
    const Index count = std::min(first + rows + filter.margin, nodes) - begin;
    out.middleRows(first, rows).noalias() =
        filter.weights.block(0, begin - first + filter.margin, rows, count) *
        in.middleCols(begin, count).transpose();
  }
  return result;
}

std::vector<Vector> Convolution::compute_moments(Vector masses, int degree) const {
  struct Partial {
    Indices factors;
    Vector sums;
  };
  std::vector<Partial> partials(1);
  partials[0].sums = std::move(masses);
  for (auto axis = lattice_.layout().rbegin(); axis != lattice_.layout().rend(); ++axis) {
    std::vector<Partial> next;
    std::vector<std::pair<Index, Index>> steps;  // (index of the input partial, power)
    for (Index i = 0; i < length(partials); ++i) {
      for (Indices factors = partials[i].factors; length(factors) <= degree;
           factors.push_back(*axis)) {
        steps.emplace_back(i, length(factors) - length(partials[i].factors));
        next.push_back({factors, {}});
      }
    }
    const Index nodes = lattice_.axes()[*axis].nodes;
    const double time = 0.04 * double(lattice_.size() * length(next)) *
                        double(std::min(nodes, filters_[*axis][0].weights.cols()));
    parallel_for(length(next), time, [&](Index i) {
      const auto [from, power] = steps[i];
      next[i].sums = filter_slowest_axis(partials[from].sums, nodes, filters_[*axis][power]);
    });
    partials = std::move(next);
  }
  const Monomials& basis = Monomials::get(length(filters_), (degree + 1) / 2);
  std::vector<Vector> moments(partials.size());
  for (Partial& partial : partials) {
    std::ranges::sort(partial.factors);
    moments[basis.find(partial.factors)] = std::move(partial.sums);
  }
  return moments;
}

}  // namespace modelrobust
