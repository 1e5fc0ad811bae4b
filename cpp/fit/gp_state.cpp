#include "fit/gp_state.hpp"

#include <algorithm>

#include "smoothers/gp/options.hpp"

namespace modelrobust {
namespace {

using gp::Layout;

Indices list_joint_columns(const gp::Structure& structure) {
  Indices columns = structure.numeric_columns;
  columns.insert(columns.end(), structure.factor_columns.begin(), structure.factor_columns.end());
  return columns;
}

// visit(name, index in the named vector, index among the hyperparameters, unit)
template <class Visit>
void for_each_hyperparameter(const gp::Basis& basis, double variance_unit, double smooth_unit,
                             bool is_local, const Visit& visit) {
  const std::string prefix = is_local ? "local_" : "";
  const Layout layout = basis.get_layout();
  const Indices columns = list_joint_columns(basis.structure());
  visit(prefix + "noise_variance", 0, Layout::kNoise, variance_unit);
  visit(prefix + "replicate_variance", 0, Layout::kSite, variance_unit);
  visit(prefix + "joint_variance", 0, Layout::kJoint, smooth_unit);
  for (Index k = 0; k < layout.dimension; ++k) {
    visit(prefix + "length_scales", columns[k], Layout::kLengths + k, 1.0);
  }
  if (is_local) return;
  for (Index k = 0; k < layout.numeric_count; ++k) {
    visit("curve_variances", columns[k], layout.curves() + k, smooth_unit);
  }
  for (Index j = 0; j < layout.term_count; ++j)
    visit("term_variances", j, layout.terms() + j, variance_unit);
}

Indices find_smoothed_terms(const Spec& spec, const std::vector<bool>& aliased) {
  Indices indices;
  for (Index t = 0; t < length(spec.terms); ++t) {
    if (!aliased[t] && std::ranges::count(spec.process.adjusted_terms, t) == 0)
      indices.push_back(t);
  }
  return indices;
}

Terms select_terms(const Terms& terms, const Indices& indices) {
  Terms selected;
  for (const Index t : indices) selected.push_back(terms[t]);
  return selected;
}

}  // namespace

gp::Structure make_structure(const Spec& spec) {
  gp::Structure structure{
      spec.terms,          spec.process.shrinks_terms,  spec.process.level_counts,
      spec.smooth_columns, spec.process.factor_columns, spec.inactive_columns};
  structure.is_working_response = spec.working.has_value();
  return structure;
}

bool GpState::is_projected() const {
  return process.hyperparameters[Layout::kJoint] > 0 ||
         (process.basis.structure().shrinks_terms && !process.basis.log_floors().isZero(0));
}

NamedValues export_parameters(const GpState& state, double mixing) {
  const gp::Process& process = state.process;
  const double unit = square(state.scale);
  NamedValues parameters{{"rank_fraction", {process.basis.rank_fraction()}},
                         {"outlier_limit", {state.outlier_limit * state.scale}},
                         {"noise_mixture", {double(state.has_mixture)}}};
  for (const Vector* values : {&process.hyperparameters, &process.local_hyperparameters}) {
    if (values->size() == 0) continue;
    for_each_hyperparameter(
        process.basis, unit, mixing > 0 ? unit / mixing : 0, values != &process.hyperparameters,
        [&](const std::string& name, Index position, Index index, double factor) {
          std::vector<double>& entry = parameters[name];
          entry.resize(std::max(length(entry), position + 1), kNaN);
          entry[position] = factor * (*values)[index];
        });
  }
  return parameters;
}

gp::Solution import_parameters(const NamedValues& parameters, const gp::Task& task, double mixing) {
  const auto read = [&](const std::string& name, Index position) {
    const auto found = parameters.find(name);
    gp::require_valid_state(found != parameters.end() && position < length(found->second) &&
                            found->second[position] >= 0);
    return found->second[position];
  };
  gp::Solution solution{
      gp::Process(task.make_basis(task.required_floors, read("rank_fraction", 0))), {}, mixing};
  gp::Process& process = solution.process;
  if (read("outlier_limit", 0) > 0) solution.rule.limit = read("outlier_limit", 0) / task.scale;
  if (read("noise_mixture", 0) > 0) solution.rule.mixture.emplace();
  const Layout layout = process.basis.get_layout();
  const double unit = square(task.scale);
  for (Vector* values : {&process.hyperparameters, &process.local_hyperparameters}) {
    const bool is_local = values != &process.hyperparameters;
    if (is_local && (mixing == 0 || !parameters.contains("local_joint_variance"))) continue;
    values->setZero(layout.size());
    for_each_hyperparameter(
        process.basis, 1 / unit, mixing / unit, is_local,
        [&](const std::string& name, Index position, Index index, double factor) {
          (*values)[index] = factor * read(name, position);
        });
  }
  // A joint variance of 0 stands for no smooth at all.
  Vector& values = process.hyperparameters;
  values[Layout::kJoint] =
      std::max(values[Layout::kJoint],
               1e-30 * values.segment(layout.curves(), layout.numeric_count).maxCoeff());
  if (values[Layout::kJoint] == 0) solution.mixing = 0;
  return solution;
}

SmoothedTermFit::SmoothedTermFit(const Spec& spec, const TrainingData& training,
                                 const std::vector<bool>& aliased)
    : term_indices_(find_smoothed_terms(spec, aliased)),
      terms_(select_terms(spec.terms, term_indices_)),
      model_(training.columns(), terms_, training.scaling().centring) {}

}  // namespace modelrobust
