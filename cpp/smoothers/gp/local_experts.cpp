#include "smoothers/gp/local_experts.hpp"

#include <algorithm>

#include "smoothers/gp/options.hpp"
#include "support/order_statistics.hpp"
#include "support/parallel.hpp"

namespace modelrobust::gp {

class LocalExperts::Builder {
 public:
  Builder(LocalExperts& out, const Matrix& points, Index cell_size, Index expert_size)
      : out_(out), points_(points.transpose()), cell_size_(cell_size), expert_size_(expert_size) {}

  // Returns the node's squared radius.
  double build(std::vector<Candidate> candidates, Index depth) {
    throw_if_cancelled();
    Indices own;
    for (const auto& [site, squared_distance] : candidates) {
      if (squared_distance == 0) own.push_back(site);
    }
    const Index index = length(out_.nodes_);
    out_.nodes_.emplace_back();
    Vector centre = Vector::Zero(points_.rows());
    for (const Index site : own) centre += points_.col(site) / double(own.size());
    Node node;
    if (length(own) > cell_size_ && depth < kMaxDepth)
      node.normal = find_principal_axis(own, centre);
    if (node.normal.size() == 0) {
      node.link = length(out_.experts_);
      node.squared_reach = add_expert(candidates, centre);
    } else {
      node.threshold = node.normal.dot(centre);
      Vector heights(length(candidates));
      for (Index i = 0; i < heights.size(); ++i) {
        heights[i] = node.normal.dot(points_.col(candidates[i].site)) - node.threshold;
      }
      const double below = build(select_side(candidates, heights), depth + 1);
      node.link = length(out_.nodes_);
      node.squared_reach = std::max(below, build(select_side(candidates, -heights), depth + 1));
    }
    out_.nodes_[index] = node;
    return node.squared_reach;
  }

 private:
  static constexpr Index kMaxDepth = 60;

  // By power iteration on some of the sites; empty if they coincide.
  Vector find_principal_axis(const Indices& sites, const Vector& centre) const {
    const Index count = std::min<Index>(length(sites), 256);
    Matrix offsets(points_.rows(), count);
    for (Index i = 0; i < count; ++i) offsets.col(i) = points_.col(sites[i]) - centre;
    Index farthest = 0;
    if (!(offsets.colwise().squaredNorm().maxCoeff(&farthest) > 1e-16)) return {};
    Vector axis = offsets.col(farthest);
    for (int step = 0; step < 6; ++step) {
      Vector next = Vector::Zero(axis.size());
      for (Index i = 0; i < count; ++i) next += offsets.col(i).dot(axis) * offsets.col(i);
      axis = next.normalized();
    }
    return axis;
  }

  static std::vector<Candidate> keep_nearest(const std::vector<Candidate>& candidates,
                                             const Vector& keys, Index count) {
    const double limit =
        count < keys.size() ? select_order_statistic(keys, double(count - 1)) : kInfinity;
    std::vector<Candidate> kept;
    for (Index i = 0; i < keys.size(); ++i) {
      // Sites that tie at the limit may be many.
      if (keys[i] < limit || (keys[i] == limit && length(kept) < 2 * count))
        kept.push_back(candidates[i]);
    }
    return kept;
  }

  // The candidates of the child on the side where the heights are negative.
  std::vector<Candidate> select_side(std::vector<Candidate> candidates,
                                     const Vector& heights) const {
    Vector keys(heights.size());
    for (Index i = 0; i < keys.size(); ++i) {
      keys[i] = candidates[i].squared_distance += square(std::max(heights[i], 0.0));
    }
    const Index own_count = (keys.array() == 0).count();
    return keep_nearest(candidates, keys, own_count + std::max(own_count, 3 * expert_size_));
  }

  double add_expert(const std::vector<Candidate>& candidates, const Vector& centre) {
    Vector keys(length(candidates));
    for (Index i = 0; i < keys.size(); ++i) {
      const auto& [site, squared_distance] = candidates[i];
      // Few planes bound a cell in many dimensions, so the distance to its centre counts too.
      keys[i] = squared_distance > 0
                    ? squared_distance + kLargeDataOptions.centre_weight *
                                             (points_.col(site) - centre).squaredNorm()
                    : 0;
    }
    Expert& expert = out_.experts_.emplace_back();
    const std::vector<Candidate> kept = keep_nearest(candidates, keys, expert_size_);
    double sum = 0;
    for (const auto& [site, squared_distance] : kept) {
      if (squared_distance > 0) expert.sites.push_back(site);
      sum += squared_distance;
    }
    expert.own_count = length(kept) - length(expert.sites);
    for (const auto& [site, squared_distance] : kept) {
      if (squared_distance == 0) expert.sites.push_back(site);
    }
    return kLargeDataOptions.blend_radius * sum / double(kept.size()) + 1e-30;
  }

  LocalExperts& out_;
  Matrix points_;  // a column for each site
  Index cell_size_;
  Index expert_size_;
};

LocalExperts::LocalExperts(const Matrix& points, std::span<const Index> order, Index cell_size,
                           Index expert_size) {
  std::vector<Candidate> candidates;
  candidates.reserve(order.size());
  for (const Index site : order) candidates.push_back({site, 0});
  Builder(*this, points, cell_size, expert_size).build(std::move(candidates), 0);
}

// An expert's weight is (1 - squared distance from its cell / squared radius)^2.
std::vector<LocalExperts::Assignment> LocalExperts::assign(const Matrix& targets) const {
  struct Link {
    Index expert, target;
    double fraction;
  };
  const auto route = [&](Index begin, Index count) {
    std::vector<Link> links;
    std::vector<std::pair<Index, double>> pending;
    Vector point(targets.cols());
    for (Index target = begin; target < begin + count; ++target) {
      point = targets.row(target);
      const Index first_link = length(links);
      double sum = 0;
      for (pending = {{0, 0.0}}; !pending.empty();) {
        const auto [index, squared_distance] = pending.back();
        pending.pop_back();
        const Node& node = nodes_[index];
        if (!(squared_distance < node.squared_reach)) continue;
        if (node.normal.size() == 0) {
          links.push_back({node.link, target, square(1 - squared_distance / node.squared_reach)});
          sum += links.back().fraction;
          continue;
        }
        const double height = node.normal.dot(point) - node.threshold;
        pending.emplace_back(index + 1, squared_distance + square(std::max(height, 0.0)));
        pending.emplace_back(node.link, squared_distance + square(std::min(height, 0.0)));
      }
      for (Link& link : std::span(links).subspan(first_link)) link.fraction /= sum;
    }
    return links;
  };
  auto links = reduce_chunks(
      targets.rows(), route,
      [](auto& all, const auto& part) { all.insert(all.end(), part.begin(), part.end()); }, 500);
  std::ranges::stable_sort(links, {}, &Link::expert);
  std::vector<Assignment> assignments;
  for (Index begin = 0, end = 0; begin < length(links); begin = end) {
    while (end < length(links) && links[end].expert == links[begin].expert) ++end;
    Assignment& assignment = assignments.emplace_back(
        Assignment{links[begin].expert, Indices(end - begin), Vector(end - begin)});
    for (Index i = begin; i < end; ++i) {
      assignment.targets[i - begin] = links[i].target;
      assignment.fractions[i - begin] = links[i].fraction;
    }
  }
  return assignments;
}

Matrix LocalExperts::blend(
    const Matrix& targets, Index column_count, double nanoseconds_per_target,
    const std::function<Matrix(const Expert&, const Indices&)>& compute) const {
  const std::vector<Assignment> assignments = assign(targets);
  std::vector<Matrix> parts(assignments.size());
  parallel_for(length(parts), nanoseconds_per_target * double(targets.rows()), [&](Index i) {
    parts[i] = compute(experts_[assignments[i].expert], assignments[i].targets);
  });
  Matrix sum = Matrix::Zero(targets.rows(), column_count);
  for (Index i = 0; i < length(parts); ++i) {
    for (Index j = 0; j < parts[i].rows(); ++j) {
      sum.row(assignments[i].targets[j]) += assignments[i].fractions[j] * parts[i].row(j);
    }
  }
  return sum;
}

void LocalExperts::validate(Index site_count, Index dimension) const {
  for (Index i = 0; i < length(nodes_); ++i) {
    const Node& node = nodes_[i];
    require_valid_state(node.normal.size() == 0
                            ? node.link >= 0 && node.link < length(experts_)
                            : node.normal.size() == dimension && node.link > i + 1 &&
                                  node.link < length(nodes_));
  }
  for (const Expert& expert : experts_) {
    require_valid_state(expert.coefficients.size() == length(expert.sites) && !nodes_.empty());
    for (const Index site : expert.sites) require_valid_state(site >= 0 && site < site_count);
  }
}

}  // namespace modelrobust::gp
