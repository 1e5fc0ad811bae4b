#include "kernel_sums/tiles.hpp"

#include <cmath>
#include <numeric>

#include "support/parallel.hpp"

namespace modelrobust {

class Tiles::Builder {
 public:
  Builder(Tiles& tiles, const MatrixView& points, const Vector& metric)
      : tiles_(tiles), points_(points), metric_(metric) {}

  // Splits at medians, one level at a time, across the longest side of each cell.
  void sort_points() {
    keys_.resize(points_.rows());
    for (Index i = 0; i < length(keys_); ++i) keys_[i].row = i;
    tiles_.low_.col(0) = points_.colwise().minCoeff();
    tiles_.high_.col(0) = points_.colwise().maxCoeff();
    std::vector<Node> level = {tiles_.root()};
    while (!level.empty()) {
      parallel_for(length(level), 10 * double(points_.rows()), [&](Index i) { split(level[i]); });
      std::vector<Node> next;
      for (const Node& node : level) {
        if (node.last - node.first > 1) next.insert(next.end(), {node.left(), node.right()});
      }
      level = std::move(next);
    }
    for (Index i = 0; i < length(keys_); ++i) tiles_.rows_[i] = keys_[i].row;
  }

  void shrink_boxes(const Node& node) {
    auto low = tiles_.low_.col(node.id);
    auto high = tiles_.high_.col(node.id);
    if (node.last - node.first == 1) {
      tiles_.leaves_[node.first] = node.id;
      for (Index k = 0; k < points_.cols(); ++k) {
        const auto values = tiles_.points_.col(k).segment<kSize>(node.first * kSize);
        low[k] = values.minCoeff();
        high[k] = values.maxCoeff();
      }
      return;
    }
    shrink_boxes(node.left());
    shrink_boxes(node.right());
    low = tiles_.low_.col(node.left().id).cwiseMin(tiles_.low_.col(node.right().id));
    high = tiles_.high_.col(node.left().id).cwiseMax(tiles_.high_.col(node.right().id));
  }

 private:
  struct Key {
    double value;
    Index row;
  };

  using Keys = std::vector<Key>::iterator;

  // Quickselect by value, until few keys or only equal ones surround `nth`. Its partition does
  // not branch, and so is several times faster than std::nth_element's.
  static std::pair<Keys, Keys> narrow_range(Keys nth, Keys begin, Keys end) {
    for (int iteration = 0; end - begin > 6 && iteration < 40; ++iteration) {
      const double a = begin->value;
      const double b = nth->value;
      const double pivot = std::clamp((end - 1)->value, std::min(a, b), std::max(a, b));
      const auto partition_below = [&](double bound) {
        Keys split = begin;
        for (Keys key = begin; key != end; ++key) {
          const bool below = key->value < bound;
          std::iter_swap(split, key);
          split += static_cast<int>(below);
        }
        return split;
      };
      Keys split = partition_below(pivot);
      if (split == begin) split = partition_below(std::nextafter(pivot, kInfinity));
      if (split == end) break;
      (nth < split ? end : begin) = split;
    }
    return {begin, end};
  }

  void split(const Node& node) {
    Matrix& low = tiles_.low_;
    Matrix& high = tiles_.high_;
    const auto side = [&](Index k) { return (high(k, node.id) - low(k, node.id)) * metric_[k]; };
    Index axis = 0;
    for (Index k = 1; k < points_.cols(); ++k) {
      if (side(k) > side(axis) * (1 + 1e-5)) axis = k;  // rounding must not break a tie
    }
    const auto begin = keys_.begin() + node.first * kSize;
    const auto end = keys_.begin() + std::min(node.last * kSize, length(keys_));
    for (auto key = begin; key != end; ++key) key->value = points_(key->row, axis);
    const auto precedes = [&](const Key& a, const Key& b) {
      if (a.value != b.value) return a.value < b.value;
      for (Index k = 0; k < points_.cols(); ++k) {
        if (points_(a.row, k) != points_(b.row, k)) return points_(a.row, k) < points_(b.row, k);
      }
      return false;
    };
    if (node.last - node.first == 1) {
      std::sort(begin, end, precedes);
      return;
    }
    const auto middle = keys_.begin() + node.middle() * kSize;
    const auto [first, last] = narrow_range(middle, begin, end);
    std::nth_element(first, middle, last, precedes);
    for (const Node& child : {node.left(), node.right()}) {
      low.col(child.id) = low.col(node.id);
      high.col(child.id) = high.col(node.id);
    }
    high(axis, node.left().id) = middle->value;
    low(axis, node.right().id) = middle->value;
  }

  Tiles& tiles_;
  const MatrixView& points_;
  const Vector& metric_;
  std::vector<Key> keys_;
};

Tiles::Tiles(const MatrixView& points, const Vector& metric)
    : points_(make_matrix(round_up(points.rows(), kSize), points.cols())),
      rows_(points.rows()),
      leaves_(count()),
      low_(points.cols(), 2 * count()),
      high_(points.cols(), 2 * count()) {
  Builder builder(*this, points, metric);
  if (count() > 2) {
    builder.sort_points();
  } else {
    std::iota(rows_.begin(), rows_.end(), 0);
  }
  for_each_chunk(points_.rows(), [&](Index begin, Index count) {
    for (Index k = 0; k < points.cols(); ++k) {
      for (Index i = begin; i < begin + count; ++i) {
        points_(i, k) = points(rows_[std::min(i, size() - 1)], k);
      }
    }
  });
  builder.shrink_boxes(root());
}

std::vector<Range> Tiles::find_within(Box near, const Vector& metric, double cutoff2) const {
  std::vector<Range> ranges;
  find_near(near, metric, [&](Index) { return cutoff2; }, [](Index, double) {}, ranges);
  return ranges;
}

void Tiles::distances2(const double* point, const Vector& metric, Range range, double* out) const {
  Eigen::Map<Eigen::ArrayXd> sums(out, range.end - range.begin);
  sums.setZero();
  for (Index k = 0; k < metric.size(); ++k) {
    const auto values = points_.col(k).segment(range.begin, sums.size()).array();
    sums += ((values - point[k]) * metric[k]).square();
  }
}

double Tiles::bound_knn_distance2(const double* point, const Vector& metric, Index count) const {
  const auto bounds = [&](const Node& node) {
    return distances2(box(node.id), {point, point}, metric);
  };
  Node node = root();
  while (node.last - node.first > 1) {
    const Node nearer = bounds(node.left()) <= bounds(node.right()) ? node.left() : node.right();
    if (std::min(nearer.last * kSize, size()) - nearer.first * kSize < count) break;
    node = nearer;
  }
  return bounds(node).second;
}

void Tiles::find_nearest(const double* point, const Vector& metric, Index count,
                         double stop_radius2, std::vector<Neighbour>& found, const double* weights,
                         Index skipped) const {
  found.clear();
  const auto get_max2 = [&] { return length(found) < count ? kInfinity : found.back().distance2; };
  const auto insert_candidate = [&](Neighbour next) {
    const auto is_duplicate = [&](const Neighbour& other) {
      return other.distance2 == next.distance2 &&
             points_.row(other.position) == points_.row(next.position);
    };
    if (std::any_of(found.begin(), found.end(), is_duplicate)) return;
    if (length(found) == count) found.pop_back();
    found.insert(std::ranges::upper_bound(found, next.distance2, {}, &Neighbour::distance2), next);
  };
  const auto get_min_distance2 = [&](const Node& node) {
    return distances2(box(node.id), {point, point}, metric).first;
  };
  const auto search = [&](const auto& self, const Node& node, double distance2) -> void {
    if (distance2 >= get_max2() || (!found.empty() && found[0].distance2 <= stop_radius2)) return;
    if (node.last - node.first > 1) {
      const double left = get_min_distance2(node.left());
      const double right = get_min_distance2(node.right());
      self(self, left <= right ? node.left() : node.right(), std::min(left, right));
      self(self, left <= right ? node.right() : node.left(), std::max(left, right));
      return;
    }
    const Index begin = node.first * kSize;
    double squares[kSize];
    distances2(point, metric, {begin, begin + kSize}, squares);
    for (Index i = 0; i < count_points(node.first); ++i) {
      const Index position = begin + i;
      if (squares[i] >= get_max2() || position == skipped) continue;
      if (weights != nullptr && weights[position] == 0) continue;
      insert_candidate({squares[i], position});
      if (squares[i] <= stop_radius2) return;
    }
  };
  search(search, root(), 0);
}

}  // namespace modelrobust
