#include "kernel_sums/convolution.hpp"
#include "kernel_sums/spreading.hpp"
#include "smoothers/local/local_solve.hpp"
#include "smoothers/local/node_fits.hpp"
#include "support/parallel.hpp"

namespace modelrobust {
namespace {

// visit(first node, nodes, their fields as lanes, scratch lanes), for one tile of nodes at a time.
template <class Visit>
void for_each_node_tile(const std::vector<Vector>& fields, Index scratch, const Visit& visit) {
  const auto run = [&](Index begin, Index count) {
    std::vector<Lanes> lanes(length(fields) + scratch, Lanes::Zero());
    for (Index first = begin; first < begin + count; first += Tiles::kSize) {
      const Index size = std::min(Tiles::kSize, begin + count - first);
      for (Index j = 0; j < length(fields); ++j)
        lanes[j].head(size) = fields[j].segment(first, size);
      visit(first, size, lanes.data(), lanes.data() + fields.size());
    }
  };
  for_each_chunk(fields[0].size(), run, double(fields.size()));
}

// Local fits at the nodes of one lattice, to masses that lie on those nodes.
class MassFits {
 public:
  MassFits(const Lattice& lattice, const Geometry& geometry)
      : lattice_(lattice),
        geometry_(geometry),
        convolution_(lattice, geometry),
        coefficients_(make_matrix(lattice.size(), geometry.basis.terms)),
        properties_(make_matrix(lattice.size(), 3)) {}

  auto get_unit_leverages() const { return properties_.col(0); }
  // Sum K v; 0 where the damping about the node differs from that about the weighted mean.
  auto masses() const { return properties_.col(1); }
  // The kernel-weighted mean squared distance to the sources, in bandwidths.
  auto mean_distances2() const { return properties_.col(2); }

  void solve(Vector weights) {
    const Monomials& basis = geometry_.basis;
    const Monomials& second_order = Monomials::get(basis.variables, 1);
    const auto solve_tile = [&](Index first, Index size, const Lanes* moments, Lanes* scratch) {
      Lanes* solution = scratch + basis.terms;
      scratch[0].setOnes();  // the terms at the target, which is the origin
      LocalFits fits;
      fits.solve(basis, moments, scratch, nullptr, solution);
      const auto store = [&](auto column, const Lanes& lanes) {
        column.segment(first, size) = lanes.head(size);
      };
      for (Index j = 0; j < basis.terms; ++j) store(coefficients_.col(j), solution[j]);
      Lanes distance2 = Lanes::Zero();
      for (Index k = 0; k < basis.variables; ++k) {
        distance2 += moments[second_order.product(k + 1, k + 1)] *
                     square(geometry_.metric[k] / geometry_.inverse_unit[k]);
      }
      const auto off_centre = fits.unit_leverage * fits.mass > 1 + 1e-6;
      store(properties_.col(0), fits.unit_leverage);
      store(properties_.col(1), (fits.damping > 0 && off_centre).select(0, fits.mass));
      store(properties_.col(2), distance2 / fits.mass);
    };
    const auto moments =
        convolution_.compute_moments(std::move(weights), std::max(2, 2 * basis.degree));
    for_each_node_tile(moments, 2 * basis.terms, solve_tile);
  }

  // From the products of weight and value.
  Vector compute_values(Vector products, double shift) const {
    auto sums = convolution_.compute_moments(std::move(products), geometry_.basis.degree);
    for_each_chunk(lattice_.size(), [&](Index begin, Index count) {
      const auto term = [&](Index j) {
        return coefficients_.col(j).segment(begin, count).array() *
               sums[j].segment(begin, count).array();
      };
      auto out = sums[0].segment(begin, count).array();
      out = term(0);
      for (Index j = 1; j < length(sums); ++j) out += term(j);
      out += shift;
    });
    return std::move(sums[0]);
  }

  // From the products of squared weight and variance.
  Vector compute_squared_norms(Vector products) const {
    const Monomials& basis = geometry_.basis;
    Vector norms = make_vector(lattice_.size());
    const auto write = [&](Index first, Index size, const Lanes* moments, Lanes* solution) {
      for (Index j = 0; j < basis.terms; ++j)
        solution[j].head(size) = coefficients_.col(j).segment(first, size);
      norms.segment(first, size) = evaluate_quadratic(basis, solution, moments).head(size);
    };
    const Convolution squared(lattice_, geometry_, true);
    for_each_node_tile(squared.compute_moments(std::move(products), 2 * basis.degree), basis.terms,
                       write);
    return norms;
  }

 private:
  const Lattice& lattice_;
  const Geometry& geometry_;
  Convolution convolution_;
  Matrix coefficients_;  // a row for each node
  Matrix properties_;
};

// The coarse values come from spreading the masses again, onto the coarser lattice, so their
// difference shows the errors of both spreading and interpolation.
class ConvolvedNodes final : public NodeFits {
 public:
  ConvolvedNodes(const Lattice& lattice, const PointSet& sources, const Geometry& geometry)
      : lattice_(lattice),
        coarser_(lattice.coarsen()),
        spreader_(lattice, sources.points()),
        fine_(lattice, geometry) {
    if (lattice.even_axes() > 0) coarse_.emplace(coarser_, geometry);
  }

  NodeValues compute_values(const VectorView& weights, bool new_weights, const VectorView& z,
                            double mean) override {
    const NodePairs masses = spreader_.spread(weights, z, mean);
    const auto channel = [&](Index row) { return evaluate_vector(masses.row(row).transpose()); };
    if (new_weights) fine_.solve(channel(0));
    Vector fine = fine_.compute_values(channel(1), mean);
    if (!coarse_) return {fine, fine};
    if (new_weights) coarse_->solve(lattice_.restrict_masses(channel(0)));
    return {std::move(fine),
            lattice_.prolong(coarse_->compute_values(lattice_.restrict_masses(channel(1)), mean))};
  }

  NodeValues get_unit_leverages() override {
    return {evaluate_vector(fine_.get_unit_leverages()),
            lattice_.prolong((coarse_ ? *coarse_ : fine_).get_unit_leverages())};
  }

  Vector compute_squared_norms(const VectorView& weights, const VectorView& variances) override {
    const Vector products = evaluate_vector(weights.array().square() * variances.array());
    return fine_.compute_squared_norms(spreader_.spread(products, products, 0).row(0).transpose());
  }

  Vector flag_unguarded(double max_weight) const override {
    // Far from all sources the sums contain only the filters' truncation error.
    const auto masses = fine_.masses().array();
    const auto bounded =
        is_row_norm_bounded(fine_.get_unit_leverages().array(), masses, max_weight);
    return evaluate_vector((!(bounded && masses > 1e-9 * max_weight)).cast<double>());
  }

  // Some source is no further away than their root mean square distance.
  Vector flag_unsupported(double radius2) const override {
    return evaluate_vector((!(fine_.mean_distances2().array() <= radius2)).cast<double>());
  }

  // The limit, as the density grows, is 1 / 63. Among few rows, or between clusters, the fit varies
  // faster than the kernel. For uniform rows the mean squared distance is 1/2 on each axis.
  Vector compute_error_factors(double max_weight) const override {
    const auto sparsity = 5 * max_weight * fine_.get_unit_leverages().array().abs();
    const auto excess = fine_.mean_distances2().array() - 0.5 * double(lattice_.axes().size());
    return evaluate_vector(sparsity.max(excess).min(1.0).max(1.0 / 6));
  }

 private:
  const Lattice& lattice_;
  Lattice coarser_;
  Spreader spreader_;
  MassFits fine_;
  std::optional<MassFits> coarse_;
};

}  // namespace

std::unique_ptr<NodeFits> make_convolved_nodes(const Lattice& lattice, const PointSet& sources,
                                               const Geometry& geometry) {
  return std::make_unique<ConvolvedNodes>(lattice, sources, geometry);
}

}  // namespace modelrobust
