#include "kernel_sums/lattice.hpp"

#include <algorithm>
#include <cmath>

#include "support/parallel.hpp"

namespace modelrobust {
namespace {

// The weight of each node of a stencil in the middle of each of its cells.
constexpr auto kMidpointWeights = [] {
  std::array<std::array<double, kStencil>, kStencil - 1> weights{};
  for (Index cell = 0; cell < kStencil - 1; ++cell) {
    for (Index node = 0; node < kStencil; ++node) {
      for (Index power = kStencil - 1; power >= 0; --power) {
        weights[cell][node] = weights[cell][node] * (double(cell) + 1 - 0.5 * kStencil) +
                              kStencilPolynomials[node][power];
      }
    }
  }
  return weights;
}();

// link(node, its weight in the middle of the cell) over the cell's stencil.
template <class Link>
void for_each_stencil_node(Index cell, Index nodes, const Link& link) {
  const Index start = std::clamp<Index>(cell + 1 - kStencil / 2, 0, nodes - kStencil);
  for (Index a = 0; a < kStencil; ++a) link(start + a, kMidpointWeights[cell - start][a]);
}

// link(fine node, coarse node, weight) for each weight of the interpolation along one axis.
template <class Link>
void for_each_refinement_weight(Index fine_nodes, const Link& link) {
  const Index coarse_nodes = (fine_nodes + 1) / 2;
  for (Index cell = 0; cell < coarse_nodes; ++cell) {
    link(2 * cell, cell, 1.0);
    if (cell + 1 == coarse_nodes) break;
    for_each_stencil_node(cell, coarse_nodes,
                          [&](Index node, double weight) { link(2 * cell + 1, node, weight); });
  }
}

enum class Resolution { kFiner, kCoarser, kSame };

// Maps values along each even axis of `fine` in turn. links(nodes, link) calls link(to, from,
// weight), and the weighted values at each node are summed, or with `UseMax` reduced to their
// maximum.
template <bool UseMax, class Links>
Vector map_even_axes(const Lattice& fine, Vector values, Resolution resolution,
                     const Links& links) {
  Index inner = 1;
  for (Index position = 0; position < fine.even_axes(); ++position) {
    const Index nodes = fine.axes()[fine.layout()[position]].nodes;
    const Index from_nodes = resolution == Resolution::kFiner ? (nodes + 1) / 2 : nodes;
    const Index to_nodes = resolution == Resolution::kCoarser ? (nodes + 1) / 2 : nodes;
    const Index slabs = values.size() / (inner * from_nodes);
    Vector next = make_vector(slabs * inner * to_nodes);
    parallel_for(slabs, double(next.size()), [&](Index slab) {
      const double* source = values.data() + slab * inner * from_nodes;
      double* target = next.data() + slab * inner * to_nodes;
      std::fill_n(target, inner * to_nodes, 0.0);
      const auto combine = [](double& to, double part) {
        to = UseMax ? std::max(to, part) : to + part;
      };
      if (inner == 1) {
        links(nodes, [&](Index to, Index from, double weight) {
          combine(target[to], weight * source[from]);
        });
        return;
      }
      links(nodes, [&](Index to, Index from, double weight) {
        double* __restrict out = target + to * inner;
        const double* __restrict in = source + from * inner;
        for (Index i = 0, count = inner; i < count; ++i) combine(out[i], weight * in[i]);
      });
    });
    values = std::move(next);
    inner *= to_nodes;
  }
  return values;
}

}  // namespace

Lattice::Lattice(std::vector<Axis> axes) : axes_(std::move(axes)), strides_(axes_.size()) {
  for (const bool even : {true, false}) {
    for (Index k = 0; k < length(axes_); ++k) {
      if (axes_[k].is_even() != even) continue;
      layout_.push_back(k);
      strides_[k] = size_;
      size_ *= axes_[k].nodes;
      even_axes_ += static_cast<Index>(even);
    }
  }
}

Matrix Lattice::points() const {
  Matrix points = make_matrix(size_, length(axes_));
  for (Index k = 0; k < length(axes_); ++k) {
    const Axis& axis = axes_[k];
    for (Index i = 0; i < size_; ++i) {
      const Index node = i / strides_[k] % axis.nodes;
      points(i, k) = axis.is_even() ? double(node) / double(axis.nodes - 1) : axis.levels[node];
    }
  }
  return points;
}

Lattice Lattice::coarsen() const {
  std::vector<Axis> axes = axes_;
  for (Axis& axis : axes) {
    if (axis.is_even()) axis.nodes = (axis.nodes + 1) / 2;
  }
  return Lattice(std::move(axes));
}

Vector Lattice::prolong(Vector values) const {
  const auto links = [](Index nodes, const auto& link) { for_each_refinement_weight(nodes, link); };
  return map_even_axes<false>(*this, std::move(values), Resolution::kFiner, links);
}

Vector Lattice::restrict_masses(Vector masses) const {
  const auto links = [](Index nodes, const auto& link) {
    for_each_refinement_weight(nodes, [&](Index i, Index j, double weight) { link(j, i, weight); });
  };
  return map_even_axes<false>(*this, std::move(masses), Resolution::kCoarser, links);
}

Vector Lattice::subsample(Vector values) const {
  const auto links = [](Index nodes, const auto& link) {
    for (Index node = 0; node < nodes; node += 2) link(node / 2, node, 1.0);
  };
  return map_even_axes<false>(*this, std::move(values), Resolution::kCoarser, links);
}

Vector Lattice::max_over_stencils(Vector errors) const {
  const auto links = [](Index nodes, const auto& link) {
    for (Index cell = 0; cell + 1 < nodes; ++cell) {
      // Tripled, since the errors of several nodes can add up.
      for_each_stencil_node(cell, nodes, [&](Index node, double weight) {
        const bool is_corner = node == cell || node == cell + 1;
        link(cell, node, is_corner ? 1 : std::min(3 * std::abs(weight), 1.0));
      });
    }
  };
  return map_even_axes<true>(*this, std::move(errors), Resolution::kSame, links);
}

Vector Lattice::max_over_corners(Vector errors) const {
  const auto links = [](Index nodes, const auto& link) {
    for (Index cell = 0; cell + 1 < nodes; ++cell) {
      link(cell, cell, 1.0);
      link(cell, cell + 1, 1.0);
    }
  };
  return map_even_axes<true>(*this, std::move(errors), Resolution::kSame, links);
}

}  // namespace modelrobust
