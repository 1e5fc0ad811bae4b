#include "solvers/local_scale.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <numeric>
#include <span>

#include "support/parallel.hpp"

namespace modelrobust {
namespace {

constexpr struct {
  double large_residual = 2.5;            // in scales
  double max_false_clusters = 0.01;       // expected among the cells of one size
  Index min_rows = 4;                     // large rows in a cluster
  int max_depth = 17;                     // of a partition
  double shifts[2] = {0.00137, 0.33471};  // of two partitions, so that one has a cluster whole
} kClusterOptions;

struct LargeRow {
  Index row;
  double size;  // in scales
};

// How many of the large rows reach a size, to within 1% of that size.
class TailCounts {
 public:
  explicit TailCounts(const std::vector<LargeRow>& large)
      : counts_(get_bin(std::ranges::max(large, {}, &LargeRow::size).size) + 1) {
    for (const LargeRow& row : large) ++counts_[get_bin(row.size)];
    std::partial_sum(counts_.rbegin(), counts_.rend(), counts_.rbegin());
  }

  int count_at_least(double size) const { return counts_[get_bin(size)]; }

 private:
  // The exponent, and six bits of the fraction.
  static std::size_t get_bin(double size) {
    return (std::bit_cast<std::uint64_t>(size) -
            std::bit_cast<std::uint64_t>(kClusterOptions.large_residual)) >>
           46;
  }

  std::vector<int> counts_;
};

// Traverses one partition, and finds for each large row the highest level of its clusters.
class ResidualClusterScan {
 public:
  ResidualClusterScan(const LocalScale::Partition& partition, const std::vector<LargeRow>& large,
                      const TailCounts& tail)
      : rows_before_(partition.rows_before),
        large_(large),
        tail_(tail),
        large_before_(rows_before_.size()),
        by_leaf_(large.size()),
        levels_(Vector::Zero(length(large))) {
    for (const LargeRow& row : large) ++large_before_[partition.leaf[row.row]];
    std::partial_sum(large_before_.begin(), large_before_.end(), large_before_.begin());
    for (int slot = 0; slot < length(large); ++slot) {
      by_leaf_[--large_before_[partition.leaf[large[slot].row]]] = slot;
    }
    visit(0, int(rows_before_.size()) - 1);
  }

  const Vector& levels() const { return levels_; }

 private:
  void visit(int first_leaf, int leaves) {
    const std::span slots(by_leaf_.begin() + large_before_[first_leaf],
                          by_leaf_.begin() + large_before_[first_leaf + leaves]);
    if (length(slots) < kClusterOptions.min_rows) return;
    const Index rows = rows_before_[first_leaf + leaves] - rows_before_[first_leaf];
    const Index min_count = std::max(kClusterOptions.min_rows, ceil_div(rows, 2));
    if (length(slots) >= min_count) {
      sizes_.clear();
      for (const int slot : slots) sizes_.push_back(large_[slot].size);
      std::ranges::nth_element(sizes_, sizes_.begin() + min_count - 1, std::greater{});
      const double level = sizes_[min_count - 1];
      if (compute_log_expected_count(level, min_count, rows) <
          std::log(kClusterOptions.max_false_clusters)) {
        for (const int slot : slots) levels_[slot] = std::max(levels_[slot], level);
      }
    }
    if (leaves == 1) return;
    visit(first_leaf, leaves / 2);
    visit(first_leaf + leaves / 2, leaves / 2);
  }

  // How many cells of this many rows would hold `min_count` rows of at least this level by chance,
  // by Chernoff's bound on the binomial tail.
  double compute_log_expected_count(double level, Index min_count, Index rows) const {
    const double n = rows_before_.back();
    const double overall = tail_.count_at_least(level) / n;
    const double here = double(min_count) / double(rows);
    if (overall >= here) return kInfinity;
    const double rest = here < 1 ? (1 - here) * std::log((1 - here) / (1 - overall)) : 0;
    return std::log(n / double(rows)) - double(rows) * (here * std::log(here / overall) + rest);
  }

  const std::vector<int>& rows_before_;
  const std::vector<LargeRow>& large_;
  const TailCounts& tail_;
  std::vector<int> large_before_;  // each leaf
  std::vector<int> by_leaf_;       // indices among the large rows
  Vector levels_;
  std::vector<double> sizes_;
};

}  // namespace

LocalScale::Partition LocalScale::make_partition(double shift) const {
  const Index n = points_.rows();
  const int levels = std::min(kClusterOptions.max_depth, int(std::bit_width(std::size_t(n))) + 2);

  // Each level halves the cells along their longest side. `bits` gives, for each slice of each
  // variable, its part of the leaf's number.
  std::vector<std::vector<int>> bits(points_.cols(), {0});
  Vector sides = widths_.cwiseInverse();
  for (int level = levels - 1; level >= 0; --level) {
    Index axis = 0;
    (sides.array() >= 0.999 * sides.maxCoeff()).maxCoeff(&axis);
    sides[axis] /= 2;
    std::vector<int> halved;
    for (const int slice : bits[axis]) halved.insert(halved.end(), {slice, slice | 1 << level});
    bits[axis] = std::move(halved);
  }

  Partition cells{std::vector<int>(n), std::vector<int>((std::size_t{1} << levels) + 1)};
  for_each_chunk(n, [&](Index begin, Index count) {
    for (Index axis = 0; axis < points_.cols(); ++axis) {
      const double stretch = double(bits[axis].size()) / (1.001 + shift);
      for (Index i = begin; i < begin + count; ++i) {
        cells.leaf[i] |= bits[axis][Index((points_(i, axis) + shift) * stretch)];
      }
    }
  });
  for (const int leaf : cells.leaf) ++cells.rows_before[leaf + 1];
  std::partial_sum(cells.rows_before.begin(), cells.rows_before.end(), cells.rows_before.begin());
  return cells;
}

std::vector<LocalScale::RowScale> LocalScale::estimate_local_scales(const VectorView& sizes,
                                                                    double scale) {
  const auto large = reduce_chunks(
      sizes.size(),
      [&](Index begin, Index count) {
        std::vector<LargeRow> part;
        for (Index i = begin; i < begin + count; ++i) {
          if (sizes[i] > kClusterOptions.large_residual * scale)
            part.push_back({i, std::max(sizes[i] / scale, kClusterOptions.large_residual)});
        }
        return part;
      },
      [](auto& all, const auto& part) { all.insert(all.end(), part.begin(), part.end()); });
  if (length(large) < kClusterOptions.min_rows) return {};

  const TailCounts tail(large);
  partitions_.resize(std::size(kClusterOptions.shifts));
  Matrix levels(length(large), length(partitions_));
  parallel_for(levels.cols(), 5 * double(sizes.size()), [&](Index k) {
    if (partitions_[k].leaf.empty()) partitions_[k] = make_partition(kClusterOptions.shifts[k]);
    levels.col(k) = ResidualClusterScan(partitions_[k], large, tail).levels();
  });
  std::vector<RowScale> found;
  for (Index slot = 0; slot < length(large); ++slot) {
    const double level = levels.row(slot).maxCoeff();
    if (level > 0) found.push_back({large[slot].row, level * scale});
  }
  return found;
}

}  // namespace modelrobust
