#include "mixed/state.hpp"

namespace modelrobust::mixed {

State::State(const Spec& spec, std::span<const double> values) : State(spec) {
  gp::Archive archive(values);
  transfer(archive);
  const auto is_valid = [&](const Parameters& each) {
    const Index extra_count = each.structure.size() - table.effect_count();
    return (extra_count == 0 || extra_count == 1) &&
           (each.smooth.size() == 0 || each.smooth.size() == basis.hyperparameter_count());
  };
  const bool has_smooth = parameters.smooth.size() > 0;
  gp::require_valid_state(is_valid(parameters) &&
                          (omitted_smooth_probability == 0 || is_valid(omitted_smooth)) &&
                          level_effects.size() == table.count_levels() &&
                          smooth_coefficients.size() == (has_smooth ? basis.size() : 0) &&
                          smooth_projection.size() == (has_smooth ? length(spec.terms) : 0));
}

Matrix compute_reported_functionals(const Design& design, const Spec& spec, Index count) {
  const Index rank = design.rank(), p = length(spec.terms);
  const TrainingData& training = design.training;
  Matrix functionals = Matrix::Identity(rank, count);
  if (count == rank) return functionals;
  // The products of Q with the model's terms, and with F.
  Matrix term_products = Matrix::Zero(rank, p), smooth_products = Matrix::Zero(rank, count - rank);
  training.model().for_each_block(0, design.size(), [&](Index first, const MatrixView& block) {
    const auto features = design.features.middleRows(first, block.rows());
    PanelMatrix weighted = PanelMatrix::pack_transpose(features.leftCols(rank));
    weighted.scale_columns(training.weights().segment(first, block.rows()));
    term_products += multiply_by_transpose(weighted, PanelMatrix::pack_transpose(block));
    smooth_products += multiply_by_transpose(
        weighted, PanelMatrix::pack_transpose(features.middleCols(rank, count - rank)));
  });
  std::vector<Vector> directions;  // orthonormal, in the coordinates of Q
  for (Index t = 0; t < p; ++t) {
    if (std::ranges::count(spec.process.adjusted_terms, t) > 0) continue;
    Vector direction = term_products.col(t);
    const double norm = direction.norm();
    for (const Vector& earlier : directions) direction -= earlier.dot(direction) * earlier;
    if (!(direction.norm() > 1e-7 * norm)) continue;
    directions.push_back(direction.normalized());
    for (Index j = rank; j < count; ++j) {
      functionals.col(j) +=
          smooth_products.col(j - rank).dot(directions.back()) * directions.back();
    }
  }
  return functionals;
}

}  // namespace modelrobust::mixed
