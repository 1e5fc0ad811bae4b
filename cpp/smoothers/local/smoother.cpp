#include "smoothers/local/smoother.hpp"

#include <cmath>

#include "smoothers/local/direct_smoother.hpp"
#include "smoothers/local/expanded_smoother.hpp"
#include "smoothers/local/grid_smoother.hpp"
#include "support/parallel.hpp"

namespace modelrobust {

void LocalSmoother::set_weights(const VectorView& weights) {
  weights_.emplace(weights);
  max_weight_ = parallel_max(weights);
  is_solved_ = false;
}

LocalSmoother::Scaling LocalSmoother::compute_scaling(const VectorView& z) const {
  struct Moments {
    double mass, mean, squares;
  };
  const Moments all = reduce_chunks(
      z.size(),
      [&](Index begin, Index count) {
        const auto v = weights().segment(begin, count).array();
        const auto values = z.segment(begin, count).array();
        const double mass = sum_reproducibly(v);
        const double mean = mass > 0 ? (v * values).sum() / mass : 0;
        return Moments{mass, mean, (v * (values - mean).square()).sum()};
      },
      [](Moments& sum, const Moments& part) {
        const double fraction = part.mass > 0 ? part.mass / (sum.mass + part.mass) : 0;
        sum.squares += part.squares + sum.mass * fraction * square(part.mean - sum.mean);
        sum.mean += fraction * (part.mean - sum.mean);
        sum.mass += part.mass;
      });
  return {all.mean, std::sqrt(all.squares / all.mass)};
}

void LocalSmoother::apply(const VectorView& z, VectorRef out) {
  compute(z, compute_scaling(z), !is_solved_, out);
  is_solved_ = true;
}

void LocalSmoother::apply_to_columns(const MatrixView& z, MatrixRef out) {
  for (Index j = 0; j < z.cols(); ++j) apply(z.col(j), out.col(j));
}

void LocalSmoother::ensure_solved() {
  if (is_solved_) return;
  Vector ignored = make_vector(target_count());
  apply(Vector::Zero(weights().size()), ignored);
}

const Vector& LocalSmoother::get_unit_leverages() {
  ensure_solved();
  return get_solved_leverages();
}

Vector LocalSmoother::compute_squared_norms(const VectorView& variances) {
  ensure_solved();
  Vector out = make_vector(target_count());
  sum_squared_weights(variances, out);
  return out;
}

std::unique_ptr<LocalSmoother> make_local_smoother(const PointSet& sources, const PointSet& targets,
                                                   const LocalSmootherOptions& options) {
  const std::optional<GridPlan> grid = plan_grid(sources, targets, options);
  // The estimate assumes uniform rows; clusters only make direct sums slower.
  const double direct_time = DirectSmoother::estimate_nanoseconds(sources, targets.size(), options);
  // Clusters slow an expansion too, and a grid is reused by later predictions.
  const double budget = std::min(0.85 * direct_time, grid ? 0.5 * grid->nanoseconds : kInfinity);
  if (auto expansion = plan_expansion(sources, targets, options, budget)) {
    return std::make_unique<ExpandedSmoother>(sources, targets, options, *std::move(expansion));
  }
  if (grid && grid->nanoseconds < direct_time) {
    return std::make_unique<GridSmoother>(sources, targets, options, *grid);
  }
  auto direct = std::make_unique<DirectSmoother>(sources, targets, options);
  if (grid && 2 * grid->nanoseconds < direct->nanoseconds()) {
    return std::make_unique<GridSmoother>(sources, targets, options, *grid);
  }
  return direct;
}

namespace {

template <class Values, class Apply>
Values repeat_passes(Values z, const MatrixView& e, int passes, const Apply& apply) {
  if (passes == 1) return z;
  Values smooth(z.rows(), z.cols());
  advise_huge_pages(smooth.data(), smooth.size());
  for (int pass = 1; pass < passes; ++pass) {
    const ProgressScope progress(1.0 / (passes - pass + 1));
    apply(z, smooth);
    for (Index j = 0; j < z.cols(); ++j) assign(z.col(j), z.col(j) + e.col(j) - smooth.col(j));
  }
  return z;
}

}  // namespace

Vector compute_multipass_input(LocalSmoother& smoother, const VectorView& e, int passes) {
  return repeat_passes(evaluate_vector(e), e, passes,
                       [&](const Vector& z, Vector& out) { smoother.apply(z, out); });
}

Matrix compute_multipass_inputs(LocalSmoother& smoother, const MatrixView& e, int passes) {
  return repeat_passes(Matrix(e), e, passes,
                       [&](const Matrix& z, Matrix& out) { smoother.apply_to_columns(z, out); });
}

}  // namespace modelrobust
