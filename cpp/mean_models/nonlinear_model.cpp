#include "mean_models/nonlinear_model.hpp"

#include <cmath>

#include "support/parallel.hpp"

namespace modelrobust {
namespace {

// visit(level, rows, outputs) for blocks of rows, with the outputs of CurveBlock.
template <class Visit>
void for_each_curve_block(const NonlinearSpec& spec, const MatrixView& columns,
                          const Vector& coefficients, const Visit& visit) {
  constexpr double kNanosecondsPerRow = 20;
  const auto visit_chunk = [&](Index begin, Index count) {
    const MatrixView chunk = columns.middleRows(begin, count);
    const Index stride = round_up(std::min(count, ModelMatrix::kBlockRows), CurveBlock::kLanes);
    Matrix inputs(stride, length(spec.input_columns));
    Matrix outputs(stride, spec.curve->count_slots() + 1);
    Vector slots(spec.curve->count_slots());
    std::vector<Indices> groups = spec.group_rows(chunk);
    for (Index level = 0; level < length(groups); ++level) {
      spec.read_slots(level, coefficients, slots.data());
      for (std::span rest(groups[level]); !rest.empty();) {
        const std::span rows = rest.first(std::min(stride, length(rest)));
        rest = rest.subspan(rows.size());
        const Index padded = round_up(length(rows), CurveBlock::kLanes);
        spec.read_inputs(chunk, rows, inputs.topRows(padded));
        spec.curve->evaluate(slots.data(), {inputs.data(), outputs.data(), stride, padded});
        for (Index& row : rows) row += begin;
        visit(level, rows, outputs);
      }
    }
  };
  for_each_chunk(columns.rows(), visit_chunk, kNanosecondsPerRow);
}

}  // namespace

std::vector<Indices> NonlinearSpec::group_rows(const MatrixView& columns) const {
  std::vector<Indices> groups(slots.size());
  if (level_column < 0) groups[0].reserve(columns.rows());
  for (Index i = 0; i < columns.rows(); ++i) {
    const double level = level_column < 0 ? 0 : columns(i, level_column);
    if (level >= 0 && level < double(slots.size())) groups[Index(level)].push_back(i);
  }
  return groups;
}

std::optional<CurveStep> NonlinearSpec::find_step(Index level, const VectorView& inputs,
                                                  const VectorView& shapes) const {
  using enum BuiltinCurve::Slot;
  constexpr double kMinFraction = 1e-4;  // a shape this near to 0 or 1 is at its asymptote
  if (slots[level][kSlope] < 0 || !is_own(level, kLocation)) return {};
  double middle = kNaN;
  double lowest[2] = {kInfinity, kInfinity}, highest[2] = {-kInfinity, -kInfinity};  // by asymptote
  for (Index i = 0; i < inputs.size(); ++i) {
    if (std::min(shapes[i], 1 - shapes[i]) < kMinFraction) {
      const int side = shapes[i] < 0.5 ? 0 : 1;
      lowest[side] = std::min(lowest[side], inputs[i]);
      highest[side] = std::max(highest[side], inputs[i]);
    } else if (is_own(level, kSlope) && (std::isnan(middle) || middle == inputs[i])) {
      middle = inputs[i];
    } else {
      return {};
    }
  }
  const CurveStep step{std::min(highest[0], highest[1]), std::max(lowest[0], lowest[1]), middle};
  return std::isfinite(step.upper - step.lower) ? std::optional(step) : std::nullopt;
}

void NonlinearSpec::read_inputs(const MatrixView& columns, std::span<const Index> rows,
                                MatrixRef out) const {
  const Index count = length(rows);
  for (Index k = 0; k < out.cols(); ++k) {
    for (Index i = 0; i < count; ++i) out(i, k) = columns(rows[i], input_columns[k]);
    curve->transform_input(out.col(k).head(count));
    for (Index i = count; i < out.rows(); ++i) out(i, k) = out(count - 1, k);
  }
}

void NonlinearModel::evaluate(const MatrixView& columns, const Vector& coefficients,
                              VectorRef out) const {
  if (spec_.level_column >= 0) out.setConstant(kNaN);
  for_each_curve_block(spec_, columns, coefficients,
                       [&](Index, std::span<const Index> rows, const Matrix& outputs) {
                         for (Index i = 0; i < length(rows); ++i)
                           out[rows[i]] = outputs(i, outputs.cols() - 1);
                       });
}

ModelMatrix NonlinearModel::compute_jacobian(const MatrixView& columns,
                                             const Vector& coefficients) const {
  // Before the fit there are no coefficients, and so no columns.
  Matrix jacobian = Matrix::Zero(columns.rows(), coefficients.size());
  if (coefficients.size() == 0) return ModelMatrix(std::move(jacobian));
  for_each_curve_block(spec_, columns, coefficients,
                       [&](Index level, std::span<const Index> rows, const Matrix& outputs) {
                         for (Index slot = 0; slot < outputs.cols() - 1; ++slot) {
                           const Index term = spec_.slots[level][slot];
                           if (!spec_.is_free(term)) continue;
                           for (Index i = 0; i < length(rows); ++i) {
                             jacobian(rows[i], term) = outputs(i, slot);
                           }
                         }
                       });
  Indices free_terms;
  for (Index t = 0; t < coefficients.size() && spec_.count_free() < coefficients.size(); ++t) {
    if (spec_.is_free(t)) free_terms.push_back(t);
  }
  return ModelMatrix(std::move(jacobian), std::move(free_terms));
}

Vector NonlinearModel::convert_to_params(const Vector& coefficients) const {
  Vector params = coefficients;
  for (Index t = 0; t < params.size(); ++t) {
    if (spec_.is_logarithmic[t]) params[t] = std::exp(params[t]);
  }
  return params;
}

Matrix NonlinearModel::compute_params_jacobian(const Vector& coefficients) const {
  Matrix jacobian = Matrix::Identity(coefficients.size(), coefficients.size());
  for (Index t = 0; t < coefficients.size(); ++t) {
    if (spec_.is_logarithmic[t]) jacobian(t, t) = std::exp(coefficients[t]);
  }
  return jacobian;
}

}  // namespace modelrobust
