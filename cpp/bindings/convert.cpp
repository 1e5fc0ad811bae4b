#include "bindings/convert.hpp"

#include <cstring>

#include "kernel_sums/monomials.hpp"
#include "support/parallel.hpp"

namespace modelrobust::bindings {
namespace {

Terms to_terms(const Codes& powers, Index column_count) {
  require(powers.ndim() == 2 && (powers.shape(0) == 0 || powers.shape(1) == column_count),
          "powers needs a column for each of the data's");
  Terms terms(powers.shape(0));
  const auto table = powers.unchecked<2>();
  for (Index t = 0; t < length(terms); ++t) {
    for (Index k = 0; k < column_count; ++k) {
      require(table(t, k) >= 0 && table(t, k) <= 1000, "a power must lie between 0 and 1000");
      terms[t].insert(terms[t].end(), table(t, k), k);
    }
  }
  return terms;
}

RegressionOptions to_regression(const py::handle& spec) {
  constexpr Loss kBisquare{Loss::Kind::kBisquare, Loss::kBisquareConstant};
  constexpr Loss kLosses[] = {{}, kHuberLoss, kBisquare, kBisquare};
  const int loss =
      find_choice(spec.attr("loss").cast<std::string>(), {"squared", "huber", "bisquare", "mm"});
  RegressionOptions options{
      kLosses[loss], loss == 3,
      find_choice(spec.attr("scale_rule").cast<std::string>(), {"adjusted", "mad"}) == 0};
  options.loss.constant =
      spec.attr("tuning_constant").cast<std::optional<double>>().value_or(options.loss.constant);
  return options;
}

ErrorStructure to_error_structure(const py::handle& spec, Index column_count) {
  ErrorStructure errors{spec.attr("random_effects").cast<std::vector<Indices>>(),
                        static_cast<ErrorStructure::Autocorrelation>(
                            find_choice(spec.attr("autocorrelation").cast<std::string>(),
                                        {"none", "required", "tested", "tested_if_evenly_spaced"})),
                        spec.attr("time_column").cast<Index>(),
                        spec.attr("series_columns").cast<Indices>()};
  const auto are_columns = [&](const Indices& indices) {
    return !indices.empty() &&
           std::ranges::all_of(indices, [&](Index k) { return k >= 0 && k < column_count; });
  };
  require(std::ranges::all_of(errors.random_effects, are_columns) &&
              are_columns({errors.time_column}) &&
              (errors.factor_columns.empty() || are_columns(errors.factor_columns)),
          "the error structure is not valid");
  return errors;
}

void read_smoother(const py::handle& spec, Index column_count, Spec& out) {
  out.smoother =
      SmootherKind(find_choice(spec.attr("smoother").cast<std::string>(), {"local", "gp", "auto"}));
  out.log_columns = spec.attr("log_columns").cast<std::optional<Indices>>();
  ProcessSpec& process = out.process;
  process = {spec.attr("shrinks_terms").cast<bool>(), spec.attr("level_counts").cast<Indices>(),
             spec.attr("smoothed_factors").cast<Indices>(),
             spec.attr("adjusted_terms").cast<Indices>(),
             py::dict(spec.attr("smoother_params")).cast<NamedValues>()};
  const auto is_column = [&](Index k) { return k >= 0 && k < column_count; };
  Index numeric_count = length(out.terms) - 1;
  for (const Index count : process.level_counts)
    numeric_count -=
        count < 0 || count > numeric_count + 1 ? numeric_count + 1 : std::max<Index>(count - 1, 0);
  require(std::ranges::all_of(out.log_columns.value_or(Indices{}), is_column) &&
              std::ranges::all_of(process.factor_columns, is_column) &&
              (out.smoother == SmootherKind::kLocal || out.has_model()) &&
              (!process.shrinks_terms || (has_intercept(out.terms) && numeric_count >= 0 &&
                                          std::ranges::count(out.terms, Indices{}) == 1)),
          "the smoother's settings are not valid");
}

}  // namespace

void require(bool condition, const std::string& message) {
  if (!condition) throw py::value_error(message);
}

int find_choice(const std::string& name, std::initializer_list<const char*> choices) {
  const auto* found = std::find(choices.begin(), choices.end(), name);
  require(found != choices.end(), "unknown setting '" + name + "'");
  return static_cast<int>(found - choices.begin());
}

Kernel to_kernel(const std::string& name) {
  return static_cast<Kernel>(
      find_choice(name, {"gaussian", "uniform", "epanechnikov", "quartic", "tricube"}));
}

Criterion to_criterion(const std::string& name) {
  return static_cast<Criterion>(
      find_choice(name, {"auto", "press", "press*", "press**", "gcv", "aicc"}));
}

Spec to_spec(const py::handle& spec, Index column_count) {
  Spec out;
  out.terms = to_terms(spec.attr("powers").cast<Codes>(), column_count);
  out.nonlinear = to_nonlinear_spec(spec.attr("nonlinear"), column_count, length(out.terms));
  out.smooth_columns = spec.attr("smooth_columns").cast<Indices>();
  out.screened_columns = spec.attr("screened_columns").cast<Indices>();
  out.hatlink = spec.attr("hatlink").cast<bool>();
  out.regression = to_regression(spec);
  out.degree = spec.attr("degree").cast<int>();
  out.kernel = to_kernel(spec.attr("kernel").cast<std::string>());
  out.span = spec.attr("span").cast<std::optional<double>>();
  if (auto values = spec.attr("bandwidth").cast<std::optional<std::vector<double>>>()) {
    out.bandwidth = Eigen::Map<Vector>(values->data(), length(*values));
  }
  out.mixing = spec.attr("mixing").cast<std::optional<double>>();
  out.passes = spec.attr("passes").cast<std::optional<int>>();
  out.shared_bandwidth = spec.attr("shared_bandwidth").cast<bool>();
  out.criterion = to_criterion(spec.attr("criterion").cast<std::string>());
  out.tolerance = spec.attr("smooth_tol").cast<double>();
  out.errors = to_error_structure(spec, column_count);
  read_smoother(spec, column_count, out);
  const auto family = spec.attr("family").cast<std::string>();
  out.family.reset();
  if (family != "auto")
    out.family = Family(find_choice(family, {"gaussian", "binomial", "poisson", "gamma"}));
  out.dispersion = spec.attr("dispersion").cast<std::optional<double>>();

  // Users' mistakes are explained in Python. This keeps a damaged file from reaching memory.
  const auto is_column = [&](Index k) { return k >= 0 && k < column_count; };
  require((out.has_model() || out.has_smooth()) &&
              std::ranges::all_of(out.smooth_columns, is_column) &&
              std::ranges::all_of(out.screened_columns, is_column) && out.degree >= 0 &&
              out.degree <= 2 && out.passes.value_or(1) >= 1 && out.tolerance >= 0 &&
              out.dispersion.value_or(1) > 0 && out.span.value_or(1) > 0 &&
              out.span.value_or(1) < 1e6 &&
              (!out.bandwidth || (out.bandwidth->size() == length(out.smooth_columns) &&
                                  (out.bandwidth->array() > 0).all())),
          "the settings are not valid");
  if (out.has_smooth() && out.smoother == SmootherKind::kLocal) {
    Monomials::get(length(out.smooth_columns), out.degree);  // refuses too many
  }
  return out;
}

Columns::Columns(const std::vector<Column>& arrays, Index rows)
    : rows_(rows < 0 && !arrays.empty() ? arrays[0].size() : std::max<Index>(rows, 0)) {
  for (const Column& array : arrays) {
    require(array.ndim() == 1 && array.size() == rows_, "columns must be 1-D and of one length");
    starts_.push_back(static_cast<const char*>(static_cast<const py::array&>(array).data()));
    strides_.push_back(array.strides(0));
  }
}

void Columns::copy_to(double* out) const {
  // Short runs of rows, so that a row-major array is read from memory once.
  constexpr Index kRun = 256;
  const auto copy = [&](Index begin, Index size) {
    for (Index first = begin; first < begin + size; first += kRun) {
      const Index run = std::min(kRun, begin + size - first);
      for (Index k = 0; k < count(); ++k) {
        const Index stride = strides_[k];
        const char* from = starts_[k] + first * stride;
        double* to = out + k * rows_ + first;
        if (stride == sizeof(double)) {
          std::memcpy(to, from, run * sizeof(double));
          continue;
        }
        for (Index i = 0; i < run; ++i) std::memcpy(to + i, from + i * stride, sizeof(double));
      }
    }
  };
  for_each_chunk(rows_, copy, double(count()));
}

Matrix Columns::copy() const {
  Matrix out = make_matrix(rows_, count());
  copy_to(out.data());
  return out;
}

}  // namespace modelrobust::bindings
