#include "bindings/convert.hpp"
#include "mean_models/expression_curve.hpp"
#include "mean_models/nonlinear_model.hpp"

namespace modelrobust::bindings {

std::shared_ptr<const NonlinearSpec> to_nonlinear_spec(const py::handle& spec, Index column_count,
                                                       Index term_count) {
  if (spec.is_none()) return nullptr;
  auto out = std::make_shared<NonlinearSpec>();
  out->input_columns = spec.attr("input_columns").cast<Indices>();
  out->level_column = spec.attr("level_column").cast<Index>();
  out->slots = spec.attr("slots").cast<std::vector<Indices>>();
  out->is_logarithmic = spec.attr("is_logarithmic").cast<std::vector<bool>>();
  const auto read_coefficients = [&](const char* name) {
    auto values = spec.attr(name).cast<Vector>();
    require(values.size() == term_count && length(out->is_logarithmic) == term_count,
            std::string(name) + " needs a value for each parameter");
    for (Index t = 0; t < term_count; ++t) {
      if (out->is_logarithmic[t]) values[t] = std::log(values[t]);
    }
    return values;
  };
  out->start = read_coefficients("start");
  out->lower = read_coefficients("lower");
  out->upper = read_coefficients("upper");
  require(!out->slots.empty(), "the nonlinear model needs a level");

  const auto name = spec.attr("curve").cast<std::string>();
  if (name == "Nonlinear") {
    std::vector<Instruction> program;
    for (const py::handle& step : spec.attr("program")) {
      const auto [operation, left, right, constant] =
          step.cast<std::tuple<std::string, Index, Index, double>>();
      program.push_back({operation, left, right, constant});
    }
    out->curve = std::make_shared<ExpressionCurve>(program, length(out->input_columns),
                                                   length(out->slots[0]));
  } else {
    const auto builtin = std::make_shared<BuiltinCurve>(static_cast<BuiltinCurve::Kind>(
        find_choice(name, {"LogLogistic4", "LogLogistic5", "Weibull", "BrainCousens",
                           "MichaelisMenten", "ExponentialDecay", "Gompertz"})));
    out->builtin = builtin.get();
    out->curve = builtin;
  }

  const auto is_in_range = [](const Indices& indices, Index first, Index end) {
    return std::ranges::all_of(indices, [&](Index k) { return k >= first && k < end; });
  };
  const auto fills_slots = [&](const Indices& slots) {
    return length(slots) == out->curve->count_slots() && is_in_range(slots, -1, term_count);
  };
  require(is_in_range(out->input_columns, 0, column_count) && out->level_column < column_count &&
              (out->builtin == nullptr || length(out->input_columns) == 1) &&
              std::ranges::all_of(out->slots, fills_slots) &&
              (out->lower.array() <= out->start.array()).all() &&
              (out->start.array() <= out->upper.array()).all(),
          "the nonlinear model is not valid");
  return out;
}

}  // namespace modelrobust::bindings
