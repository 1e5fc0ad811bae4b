#include "bindings/convert.hpp"
#include "fit/gp_state.hpp"
#include "smoothers/gp/options.hpp"

namespace modelrobust::bindings {
namespace {

std::pair<double, Vector> compute_gp_likelihood(const py::handle& spec_object,
                                                const std::vector<Column>& column_arrays,
                                                const Vector& y, const Vector& weights,
                                                const Vector& hyperparameters) {
  const Matrix columns = Columns(column_arrays).copy();
  require(y.size() > 1 && columns.rows() == y.size() && weights.size() == y.size(),
          "columns, response and weights must have the same length, above 1");
  const Spec spec = to_spec(spec_object, columns.cols());
  const gp::Structure structure = make_structure(spec);
  Centring centring;
  centring.centre = columns.colwise().minCoeff();
  centring.unit = columns.colwise().maxCoeff().transpose() - centring.centre;
  const gp::Task task(structure, columns, ModelMatrix(columns, spec.terms, centring), centring, y,
                      weights, spec.regression, spec.log_columns);
  const gp::Basis basis = task.make_basis(task.required_floors, 0);
  require(hyperparameters.size() == basis.get_layout().size(),
          "hyperparameters must have length " + std::to_string(basis.get_layout().size()));
  gp::SitePredictions left_out;
  const gp::LikelihoodValue result =
      gp::Likelihood(basis, columns, task.sample, {task.sample.size()})
          .evaluate(hyperparameters, task.sample, left_out);
  return {result.value, 0.5 * (result.traces - result.quadratics)};
}

}  // namespace

void bind_gp_likelihood(py::module_& module) {
  using namespace py::literals;
  module.def("compute_gp_likelihood", &compute_gp_likelihood, "spec"_a, "columns"_a, "response"_a,
             "weights"_a, "hyperparameters"_a);
  module.attr("max_exact_sites") = gp::kLargeDataOptions.max_exact_sites;
}

}  // namespace modelrobust::bindings
