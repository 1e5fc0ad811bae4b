#include "smoothers/local/exact_row.hpp"

#include <cmath>

#include "smoothers/local/local_solve.hpp"

namespace modelrobust {
namespace {

constexpr struct ExactRowOptions {
  double gaussian_cutoff2 = 46;    // r^2 beyond the nearest source: exp(-46) = 1e-20
  double underflow_radius2 = 700;  // r^2 at which exp(-r^2) underflows
} kExactRow;
constexpr Index kBlock = 128;  // sources at a time

// The sources with their weights K v, where a Gaussian K is relative to the nearest source's.
struct Neighbourhood {
  Indices positions;
  std::vector<double> weights;
  double nearest2 = kInfinity;
};

Neighbourhood find_neighbourhood(const Geometry& geometry, const Tiles& sources,
                                 const Vector& weights, const RowRequest& request) {
  const Vector metric = geometry.metric / std::sqrt(request.radius2);
  std::vector<Tiles::Neighbour> nearest;
  sources.find_nearest(request.target, metric, 1, 0, nearest, weights.data(), request.left_out);
  Neighbourhood near;
  if (nearest.empty()) return near;
  near.nearest2 = nearest[0].distance2;

  Kernel kernel = geometry.kernel;
  const bool gaussian = kernel == Kernel::kGaussian;
  const bool empty = near.nearest2 > (kernel == Kernel::kUniform ? kSupport2 : 2 - kSupport2);
  if (request.left_out >= 0 && (gaussian ? near.nearest2 > kExactRow.underflow_radius2 : empty))
    return near;
  double cutoff2 = gaussian ? near.nearest2 + kExactRow.gaussian_cutoff2 : kSupport2;
  double scale = 1;
  if (!gaussian && empty) {
    kernel = Kernel::kUniform;
    cutoff2 = near.nearest2 * (1 + 1e-9);
    scale = 1 / cutoff2;
  }
  const double negligible = gaussian ? 1e-20 : 0;
  alignas(64) double buffer[kBlock];
  for (const Range& range :
       sources.find_within({request.target, request.target}, metric, cutoff2)) {
    for (Index begin = range.begin; begin < range.end; begin += kBlock) {
      Eigen::Map<Vector> block(buffer, std::min(kBlock, range.end - begin));
      sources.distances2(request.target, metric, {begin, begin + block.size()}, buffer);
      block = ((block.array() - (gaussian ? near.nearest2 : 0)) * scale).max(0.0);
      apply_kernel(kernel, block);
      for (Index i = 0; i < block.size(); ++i) {
        const double weight = weights[begin + i];
        if (block[i] <= negligible || weight == 0 || begin + i == request.left_out) continue;
        near.positions.push_back(begin + i);
        near.weights.push_back(block[i] * weight);
      }
    }
  }
  return near;
}

}  // namespace

ExactRow compute_exact_row(const Geometry& geometry, const Tiles& sources, const Vector& weights,
                           const RowRequest& request) {
  Neighbourhood near = find_neighbourhood(geometry, sources, weights, request);
  if (near.positions.empty()) return {{0}, Vector::Constant(1, kNaN), kNaN};
  const Monomials& basis = geometry.basis;
  const Index count = length(near.positions);
  Vector fractions = Eigen::Map<Vector>(near.weights.data(), count);
  const double mass = fractions.sum();
  fractions /= mass;

  // About the weighted mean, the moments lose no digits.
  Matrix offsets(count, basis.variables);
  Vector target(basis.variables);
  for (Index k = 0; k < basis.variables; ++k) {
    const double inverse_unit = geometry.inverse_unit[k] / std::sqrt(request.radius2);
    for (Index i = 0; i < count; ++i) {
      offsets(i, k) = (sources.points()(near.positions[i], k) - request.target[k]) * inverse_unit;
    }
    target[k] = -fractions.dot(offsets.col(k));
    offsets.col(k).array() += target[k];
  }
  Matrix products(std::min(count, kBlock), basis.moments());
  const auto for_each_block = [&](Index monomials, const auto& visit) {
    for (Index begin = 0; begin < count; begin += kBlock) {
      auto block = products.topLeftCorner(std::min(kBlock, count - begin), monomials);
      block.col(0) = fractions.segment(begin, block.rows());
      for (Index j = 1; j < monomials; ++j) {
        block.col(j) = block.col(basis.parent[j])
                           .cwiseProduct(offsets.col(basis.axis[j]).segment(begin, block.rows()));
      }
      visit(begin, block);
    }
  };
  Vector sums = Vector::Zero(basis.moments());
  for_each_block(basis.moments(), [&](Index, const auto& block) { sums += block.colwise().sum(); });

  std::vector<Lanes> lanes(basis.moments() + 2 * basis.terms);
  Lanes* terms = lanes.data() + basis.moments();
  Lanes* solution = terms + basis.terms;
  for (Index j = 0; j < basis.moments(); ++j) lanes[j].setConstant(sums[j]);
  terms[0].setOnes();
  for (Index j = 1; j < basis.terms; ++j) terms[j] = terms[basis.parent[j]] * target[basis.axis[j]];
  LocalFits fits;
  fits.solve(basis, lanes.data(), terms, nullptr, solution);

  Vector coefficients(basis.terms);
  for (Index j = 0; j < basis.terms; ++j) coefficients[j] = solution[j][0];
  ExactRow row{std::move(near.positions), Vector(count), fits.unit_leverage[0]};
  for_each_block(basis.terms, [&](Index begin, const auto& block) {
    row.entries.segment(begin, block.rows()).noalias() = block * coefficients;
  });
  if (const double norm = row.entries.norm(); norm > kGuard.max_norm) {
    const double damping = 1 / (1 + square(norm / kGuard.max_norm - 1));
    row.entries = fractions + damping * (row.entries - fractions);
    row.unit_leverage = 1 + damping * (row.unit_leverage - 1);
  }
  const bool relative = geometry.kernel == Kernel::kGaussian;
  row.unit_leverage *= std::exp(relative ? std::min(near.nearest2, 100.0) : 0) / mass;
  return row;
}

}  // namespace modelrobust
