#include "kernel_sums/spreading.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

#include "support/parallel.hpp"
#include "support/simd.hpp"

namespace modelrobust {
namespace {

using simd::unroll;

constexpr Index kBlock = 64;
constexpr std::int32_t kUnseenLevel = -1;

// The pairs at the six nodes of a stencil along the fastest axis.
struct Row {
  using Head = Eigen::Array<double, 8, 1>;
  using Tail = Eigen::Array<double, 4, 1>;
  Head head;
  Tail tail;

  static EIGEN_ALWAYS_INLINE Row at(const double* pairs) {
    return {Eigen::Map<const Head>(pairs), Eigen::Map<const Tail>(pairs + 8)};
  }
  EIGEN_ALWAYS_INLINE Row times(double factor) const { return {head * factor, tail * factor}; }
  EIGEN_ALWAYS_INLINE Row plus(const Row& other, double factor) const {
    return {head + other.head * factor, tail + other.tail * factor};
  }
  EIGEN_ALWAYS_INLINE void store(double* pairs) const {
    Eigen::Map<Head>{pairs} = head;
    Eigen::Map<Tail>{pairs + 8} = tail;
  }
};

// Each node's weight, twice.
EIGEN_ALWAYS_INLINE Row compute_row_weights(double offset) {
  static constexpr auto kDoubled = [] {
    std::array<std::array<double, 2 * std::size_t{kStencil}>, kStencil> table{};
    for (int power = 0; power < kStencil; ++power) {
      for (int i = 0; i < 2 * kStencil; ++i) table[power][i] = kStencilPolynomials[i / 2][power];
    }
    return table;
  }();
  Row sum = Row::at(kDoubled[kStencil - 1].data());
  unroll<kStencil - 1>(
      [&](auto i) { sum = Row::at(kDoubled[kStencil - 2 - i].data()).plus(sum, offset); });
  return sum;
}

template <int Axes = 0, class Body>
void dispatch_even_axes(Index count, const Body& body) {
  if (count == Axes) {
    body(std::integral_constant<int, Axes>{});
  } else if constexpr (Axes < Lattice::kMaxEvenAxes) {
    dispatch_even_axes<Axes + 1>(count, body);
  }
}

}  // namespace

// The stencils of a block of points: located in one vectorised pass, then applied per point.
template <int EvenAxes>
class Spreader::Stencils {
  using Block = Eigen::Array<double, kBlock, 1>;
  static constexpr int kSlots = std::max(EvenAxes, 1);

 public:
  explicit Stencils(const Spreader& owner) : owner_(owner) {
    for (int a = 0; a < EvenAxes; ++a)
      steps_[a] = 2 * owner.lattice_.stride(owner.lattice_.layout()[a]);
  }

  // visit(point, its index in the block) for the points [begin, begin + count).
  template <class Visit>
  void for_each_point(Index begin, Index count, const Visit& visit) {
    for (Index first = begin; first < begin + count; first += kBlock) {
      const Index size = std::min(kBlock, begin + count - first);
      locate(first, size);
      for (Index i = 0; i < size; ++i) visit(first + i, i);
    }
  }

  Index cell(Index i) const { return cells_[i] / 2; }

  EIGEN_ALWAYS_INLINE void add(Index i, double first, double second, double* pairs) const {
    pairs += starts_[i];
    if constexpr (EvenAxes == 0) {
      pairs[0] += first;
      pairs[1] += second;
    } else {
      const Row::Head masses{{first, second, first, second, first, second, first, second}};
      const Row weights = compute_row_weights(offsets_[i]);
      add_rows<EvenAxes - 1>(i, {weights.head * masses, weights.tail * masses.head<4>()}, 1, pairs);
    }
  }

  EIGEN_ALWAYS_INLINE Eigen::Array2d read(Index i, const double* pairs) const {
    pairs += starts_[i];
    if constexpr (EvenAxes == 0) {
      return {pairs[0], pairs[1]};
    } else {
      Row sums = read_rows<EvenAxes - 1>(i, pairs);  // if const, GCC copies it through memory
      const Row weights = compute_row_weights(offsets_[i]);
      sums.head *= weights.head;
      const Row::Tail folded = sums.head.head<4>() + sums.head.tail<4>() + sums.tail * weights.tail;
      return folded.head<2>() + folded.tail<2>();
    }
  }

 private:
  void locate(Index first, Index size) {
    std::fill_n(starts_, kBlock, 0);
    std::fill_n(cells_, kBlock, 0);
    unroll<EvenAxes>([&](auto a) {
      const Index axis = owner_.lattice_.layout()[a];
      const auto nodes = static_cast<std::int32_t>(owner_.lattice_.axes()[axis].nodes);
      const auto step = static_cast<std::int32_t>(steps_[a]);
      const double* points = owner_.points_.col(axis).data() + first;
      double* offsets = (a == 0 ? offsets_ : weights_[a][kStencil - 1]).data();
      for (Index i = 0; i < size; ++i) {
        const double position = points[i] * (nodes - 1);
        const auto cell = static_cast<std::int32_t>(position);
        const std::int32_t start =
            std::min(std::max(cell - (kStencil / 2 - 1), 0), nodes - kStencil);
        offsets[i] = position - start - 0.5 * (kStencil - 1);
        starts_[i] += start * step;
        cells_[i] += std::min(cell, nodes - 2) * step;
      }
      for (Index i = 0; a > 0 && i < size; ++i) {
        const double x = offsets[i];  // the last node's weight replaces it
        unroll<kStencil>([&](auto node) {
          const auto& c = kStencilPolynomials[node];
          weights_[a][node][i] =
              ((((c[5] * x + c[4]) * x + c[3]) * x + c[2]) * x + c[1]) * x + c[0];
        });
      }
    });
    if (owner_.level_offsets_.empty()) return;
    for (Index i = 0; i < size; ++i) {
      const std::int32_t by_levels = 2 * std::max(owner_.level_offsets_[first + i], 0);
      starts_[i] += by_levels;
      cells_[i] += by_levels;
    }
  }

  template <int Axis>
  EIGEN_ALWAYS_INLINE void add_rows(Index i, const Row& row, double factor, double* pairs) const {
    if constexpr (Axis == 0) {
      Row::at(pairs).plus(row, factor).store(pairs);
    } else if constexpr (Axis == 1) {
      const Index step = steps_[1];
      unroll<kStencil>([&](auto node) {
        add_rows<0>(i, row, factor * weights_[1][node][i], pairs + node * step);
      });
    } else {
      for (int node = 0; node < kStencil; ++node) {
        add_rows<Axis - 1>(i, row.times(weights_[Axis][node][i]), 1, pairs + node * steps_[Axis]);
      }
    }
  }

  template <int Axis>
  EIGEN_ALWAYS_INLINE Row read_rows(Index i, const double* pairs) const {
    if constexpr (Axis == 0) {
      return Row::at(pairs);
    } else {
      Row sum{Row::Head::Zero(), Row::Tail::Zero()};
      for (int node = 0; node < kStencil; ++node) {
        sum =
            sum.plus(read_rows<Axis - 1>(i, pairs + node * steps_[Axis]), weights_[Axis][node][i]);
      }
      return sum;
    }
  }

  const Spreader& owner_;
  Index steps_[kSlots] = {};
  // Steps, starts and cells are in doubles, two per node.
  std::int32_t starts_[kBlock] = {};
  std::int32_t cells_[kBlock] = {};
  Block offsets_;
  Block weights_[kSlots][kStencil];
};

Spreader::Spreader(const Lattice& lattice, const MatrixView& points)
    : lattice_(lattice), points_(points) {
  if (lattice.even_axes() == points.cols()) return;
  level_offsets_.resize(points.rows());
  const auto locate = [&](Index begin, Index count) {
    for (Index k = 0; k < points.cols(); ++k) {
      const std::vector<double>& levels = lattice.axes()[k].levels;
      if (levels.empty()) continue;
      for (Index i = begin; i < begin + count; ++i) {
        const Index level = find_level(levels, points(i, k));
        std::int32_t& offset = level_offsets_[i];
        offset = offset == kUnseenLevel || levels[level] != points(i, k)
                     ? kUnseenLevel
                     : offset + static_cast<std::int32_t>(level * lattice.stride(k));
      }
    }
  };
  for_each_chunk(points.rows(), locate, 5);
}

double Spreader::estimate_point_time(Index even_axes) {
  return 2 + 0.2 * std::pow(double(kStencil), double(even_axes));
}

NodePairs Spreader::spread(const VectorView& w, const VectorView& z, double shift) const {
  // Each part has private nodes. The part count is independent of the thread count.
  const Index n = points_.rows();
  const double time = double(n) * estimate_point_time(lattice_.even_axes());
  const double max_parts = std::min(
      {time / (20 * double(lattice_.size())), time / 2e5, 1e7 / double(lattice_.size()), 16.0});
  std::vector<NodePairs> parts(std::bit_floor(static_cast<unsigned>(std::max(max_parts, 1.0))));
  const Index step = ceil_div(n, length(parts));
  dispatch_even_axes(lattice_.even_axes(), [&](auto even_axes) {
    parallel_for(length(parts), time, [&](Index part) {
      parts[part] = make_pairs(lattice_.size());
      parts[part].setZero();
      double* pairs = parts[part].data();
      const double* weights = w.data();
      const double* values = z.data();
      Stencils<even_axes> stencils(*this);
      const Index end = std::min(n, (part + 1) * step);
      for (Index begin = part * step; begin < end; begin += kChunkSize) {
        throw_if_cancelled();
        stencils.for_each_point(
            begin, std::min(kChunkSize, end - begin), [&](Index point, Index i) {
              stencils.add(i, weights[point], weights[point] * (values[point] - shift), pairs);
            });
      }
    });
  });
  const auto merge = [&](Index begin, Index count) {
    for (Index part = 1; part < length(parts); ++part) {
      parts[0].middleCols(begin, count) += parts[part].middleCols(begin, count);
    }
  };
  for_each_chunk(lattice_.size(), merge, double(parts.size() - 1));
  return std::move(parts[0]);
}

void Spreader::gather(const NodePairs& pairs, const CellFlags& skipped, VectorRef first,
                      VectorRef second) const {
  dispatch_even_axes(lattice_.even_axes(), [&](auto even_axes) {
    const auto read = [&](Index begin, Index count) {
      const double* nodes = pairs.data();
      const std::uint8_t* cells = skipped.data();
      double* firsts = first.data();
      double* seconds = second.size() > 0 ? second.data() : nullptr;
      Stencils<even_axes> stencils(*this);
      stencils.for_each_point(begin, count, [&](Index point, Index i) {
        const Eigen::Array2d pair = stencils.read(i, nodes);
        firsts[point] = cells[stencils.cell(i)] != 0 ? kNaN : pair[0];
        if (seconds != nullptr) seconds[point] = pair[1];
      });
      for (Index i = begin; i < std::min(begin + count, length(level_offsets_)); ++i) {
        if (level_offsets_[i] == kUnseenLevel) first[i] = kNaN;
      }
    };
    for_each_chunk(points_.rows(), read, estimate_point_time(even_axes));
  });
}

}  // namespace modelrobust
