#include "kernel_sums/packed_grid.hpp"

#include <algorithm>
#include <cmath>
#include <stdexcept>

#include "kernel_sums/spreading.hpp"

namespace modelrobust {
namespace {

std::vector<Axis> unpack_axes(std::span<const double> packed, Index variables) {
  const auto require = [](bool condition) {
    if (!condition) throw std::invalid_argument("smoother_states is not a valid grid");
  };
  require(length(packed) > variables);
  std::span<const double> rest = packed.subspan(variables);
  std::vector<Axis> axes(variables);
  double size = 1;
  for (Index k = 0; k < variables; ++k) {
    const double count = packed[k];
    require((count <= -1 || count >= kStencil) && std::abs(count) <= double(rest.size()));
    axes[k].nodes = static_cast<Index>(std::abs(count));
    size *= double(axes[k].nodes);
    if (count > 0) continue;
    axes[k].levels.assign(rest.begin(), rest.begin() + axes[k].nodes);
    rest = rest.subspan(axes[k].nodes);
  }
  require(2 * size == double(rest.size()) && size < 1e9);
  require(std::ranges::count_if(axes, &Axis::is_even) <= Lattice::kMaxEvenAxes);
  return axes;
}

}  // namespace

Vector PackedGrid::pack(const Lattice& lattice, const Vector& values, const CellFlags& unusable) {
  std::vector<double> header;
  for (const Axis& axis : lattice.axes())
    header.push_back(double(axis.is_even() ? axis.nodes : -axis.nodes));
  for (const Axis& axis : lattice.axes())
    header.insert(header.end(), axis.levels.begin(), axis.levels.end());
  Vector packed = make_vector(length(header) + 2 * lattice.size());
  double* pairs = std::ranges::copy(header, packed.data()).out;
  for (Index i = 0; i < lattice.size(); ++i) {
    pairs[2 * i] = values[i];
    pairs[2 * i + 1] = unusable[i];
  }
  return packed;
}

PackedGrid::PackedGrid(std::span<const double> packed, Index variables)
    : lattice_(unpack_axes(packed, variables)),
      pairs_(
          Eigen::Map<const NodePairs>(packed.last(2 * lattice_.size()).data(), 2, lattice_.size())),
      unusable_(lattice_.size()) {
  for (Index i = 0; i < lattice_.size(); ++i)
    unusable_[i] = static_cast<std::uint8_t>(pairs_(1, i) != 0);
}

void PackedGrid::evaluate(const MatrixView& points, VectorRef out) const {
  Spreader(lattice_, points).gather(pairs_, unusable_, out, out.head(0));
}

}  // namespace modelrobust
