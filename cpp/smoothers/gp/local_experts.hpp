#pragma once

#include <functional>

#include "smoothers/gp/archive.hpp"
#include "smoothers/gp/matern.hpp"

namespace modelrobust::gp {

// Exact Gaussian processes on overlapping neighbourhoods, blended continuously. A tree of principal
// planes cuts the sites into cells, and each cell's expert has the sites nearest to it.
class LocalExperts {
 public:
  struct Expert {
    Indices sites;  // the cell's own come last
    Index own_count = 0;
    Vector coefficients;
    void transfer(Archive& archive) { archive(sites, own_count, coefficients); }
  };

  LocalExperts() = default;
  // `order` lists the sites, which are the rows of `points`, in an order that the data define.
  LocalExperts(const Matrix& points, std::span<const Index> order, Index cell_size,
               Index expert_size);

  std::vector<Expert>& experts() { return experts_; }
  const std::vector<Expert>& experts() const { return experts_; }
  // The blend of compute(expert, indices of its targets), which has a row for each of those.
  Matrix blend(const Matrix& targets, Index column_count, double nanoseconds_per_target,
               const std::function<Matrix(const Expert&, const Indices&)>& compute) const;

  void transfer(Archive& archive) { archive(nodes_, experts_); }
  void validate(Index site_count, Index dimension) const;

 private:
  struct Node {
    Vector normal;  // empty for a cell
    double threshold = 0;
    double squared_reach = 0;  // the farthest beyond its cell that an expert below has weight
    Index link = 0;  // a cell's expert; else the child above the plane (the one below is next)
    void transfer(Archive& archive) { archive(normal, threshold, squared_reach, link); }
  };
  struct Candidate {
    Index site;
    double squared_distance;  // from the cell
  };
  // The targets that one expert serves, and its fraction of each.
  struct Assignment {
    Index expert;
    Indices targets;
    Vector fractions;
  };
  class Builder;
  std::vector<Assignment> assign(const Matrix& targets) const;

  std::vector<Node> nodes_;
  std::vector<Expert> experts_;
};

}  // namespace modelrobust::gp
