#include "smoothers/local/direct_smoother.hpp"
#include "smoothers/local/node_fits.hpp"
#include "support/parallel.hpp"

namespace modelrobust {
namespace {

LocalSmootherOptions make_node_options(LocalSmootherOptions options) {
  options.leave_one_out = false;
  options.tolerance /= 2;
  return options;
}

class SummedNodes final : public NodeFits {
 public:
  SummedNodes(const Lattice& lattice, const PointSet& sources, const LocalSmootherOptions& options)
      : lattice_(lattice),
        sources_(sources),
        options_(options),
        nodes_(lattice.points()),
        smoother_(sources, nodes_, make_node_options(options)) {}

  NodeValues compute_values(const VectorView& weights, bool new_weights, const VectorView& z,
                            double /*mean*/) override {
    if (new_weights) smoother_.set_weights(weights);
    Vector fine = make_vector(lattice_.size());
    smoother_.apply(z, fine);
    return add_coarse(fine);
  }

  NodeValues get_unit_leverages() override { return add_coarse(smoother_.get_unit_leverages()); }

  Vector compute_squared_norms(const VectorView& /*weights*/,
                               const VectorView& variances) override {
    return smoother_.compute_squared_norms(variances);
  }

  Vector flag_unguarded(double) const override { return Vector::Zero(lattice_.size()); }

  Vector flag_unsupported(double radius2) const override {
    const Vector metric = Geometry(options_.kernel, options_.bandwidth, 0).metric;
    const std::shared_ptr<const Tiles> tiles = sources_.get_tiles(metric);
    Vector flags(lattice_.size());
    const auto search = [&](Index begin, Index count) {
      std::vector<Tiles::Neighbour> nearest;
      Vector node(metric.size());
      for (Index i = begin; i < begin + count; ++i) {
        node = nodes_.points().row(i);
        tiles->find_nearest(node.data(), metric, 1, radius2, nearest);
        flags[i] = nearest[0].distance2 <= radius2 ? 0 : 1;
      }
    };
    for_each_chunk(lattice_.size(), search, 300);
    return flags;
  }

  // The fit is only as smooth as the kernel's edge or the span's radius, so halving the spacing may
  // gain as little as a factor of sqrt(2), and a node's difference is one draw of a random error.
  Vector compute_error_factors(double /*max_weight*/) const override {
    return Vector::Constant(lattice_.size(), 1.5);
  }

 private:
  NodeValues add_coarse(const Vector& fine) const {
    return {fine, lattice_.prolong(lattice_.subsample(fine))};
  }

  const Lattice& lattice_;
  const PointSet& sources_;
  const LocalSmootherOptions& options_;
  PointSet nodes_;
  DirectSmoother smoother_;
};

}  // namespace

std::unique_ptr<NodeFits> make_summed_nodes(const Lattice& lattice, const PointSet& sources,
                                            const LocalSmootherOptions& options) {
  return std::make_unique<SummedNodes>(lattice, sources, options);
}

}  // namespace modelrobust
