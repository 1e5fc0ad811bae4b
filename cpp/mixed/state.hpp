#pragma once

#include "mixed/design.hpp"

namespace modelrobust::mixed {

// What a mixed fit stores besides its Estimates.
struct State {
  // Both refer to the spec. The second throws std::invalid_argument if `values` is not valid.
  explicit State(const Spec& spec) : table(spec.errors.random_effects), basis(spec) {}
  State(const Spec& spec, std::span<const double> values);

  void transfer(gp::Archive& archive) {
    archive(table, basis, parameters, response_unit, level_effects, smooth_coefficients,
            smooth_projection, replaced_values, omitted_smooth, omitted_smooth_probability);
  }

  LevelTable table;
  SpectralBasis basis;
  Parameters parameters;
  double response_unit = 1;  // the likelihood sees y over this
  // In the unit of y. The smooth is F smooth_coefficients - P smooth_projection.
  Vector level_effects;
  Vector smooth_coefficients;
  Vector smooth_projection;
  Vector replaced_values;  // of y, at the rows whose robust weight is below 1
  // A smooth with too little evidence to be added still widens the intervals.
  Parameters omitted_smooth;
  double omitted_smooth_probability = 0;
};

// From the first `count` coefficients of [Q, F] to those of Q that are reported: these include the
// smooth's projection on the terms that are functions of the smoothing variables alone.
Matrix compute_reported_functionals(const Design& design, const Spec& spec, Index count);

}  // namespace modelrobust::mixed
