#include "batch/fit_all.hpp"
#include "bindings/convert.hpp"
#include "mixed/series.hpp"

namespace modelrobust::bindings {
namespace {

py::dict fit(const py::handle& spec_object, const std::vector<Column>& column_arrays,
             const std::vector<Column>& response_arrays, const std::optional<Column>& weight_array,
             const std::optional<Codes>& groups, Index fit_count, int threads,
             const py::handle& progress) {
  const Columns responses(response_arrays);
  const Columns columns(column_arrays, responses.rows());
  const Columns weights(weight_array ? std::vector{*weight_array} : std::vector<Column>{},
                        responses.rows());
  Spec spec = to_spec(spec_object, columns.count());
  require(groups ? responses.count() == 1 && groups->size() == responses.rows() && fit_count >= 0
                 : responses.count() == fit_count,
          "there is one fit for each group or for each response");

  BatchFitArrays arrays(std::move(spec), {responses.rows(), columns.count(), responses.count(),
                                          fit_count, weight_array.has_value(), groups.has_value()});
  py::dict fields;
  arrays.for_each_array([&]<class T>(BatchArray<T>& target) {
    py::array_t<T> array(target.shape);
    target.data = array.mutable_data();
    fields[target.name] = std::move(array);
  });
  const std::int64_t* codes = groups ? groups->data() : nullptr;
  fields["smoother_states"] = run_job(threads, progress, [&] {
    columns.copy_to(arrays.columns.data);
    responses.copy_to(arrays.response.data);
    weights.copy_to(arrays.weights.data);
    if (codes != nullptr) std::copy_n(codes, arrays.row_count, arrays.groups.data);
    return fit_all(arrays);
  });
  return fields;
}

Matrix compute_kernel_weights(const Matrix& points, const Matrix& targets, const Vector& bandwidth,
                              const std::string& kernel) {
  require(
      points.rows() > 0 && points.cols() == bandwidth.size() && targets.cols() == bandwidth.size(),
      "points, targets and bandwidth must have the same variables");
  return compute_kernel_weights(to_kernel(kernel), points, targets, bandwidth);
}

std::pair<Eigen::VectorX<Index>, Vector> link_series(const py::handle& spec,
                                                     const std::vector<Column>& column_arrays,
                                                     double phi) {
  const Matrix columns = Columns(column_arrays).copy();
  const auto series = mixed::Series::build(to_spec(spec, columns.cols()).errors, columns);
  if (!series) throw py::value_error("the time column has ties within a series");
  Eigen::VectorX<Index> previous(columns.rows());
  Vector correlations(columns.rows());
  for (Index i = 0; i < columns.rows(); ++i) {
    previous[i] = series->previous[i] == mixed::Series::kNoRow ? i : series->previous[i];
    correlations[i] = series->compute_correlation(i, phi);
  }
  return {std::move(previous), std::move(correlations)};
}

}  // namespace

void bind_fit(py::module_& module) {
  using namespace py::literals;
  module.def("fit", &fit, "spec"_a, "columns"_a, "responses"_a, "weights"_a, "groups"_a,
             "fit_count"_a, "threads"_a, "progress"_a);
  module.def("kernel_weights", &compute_kernel_weights, "points"_a, "targets"_a, "bandwidth"_a,
             "kernel"_a);
  module.def("link_series", &link_series, "spec"_a, "columns"_a, "phi"_a);
}

}  // namespace modelrobust::bindings
