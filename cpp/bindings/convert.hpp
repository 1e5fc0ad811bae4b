#pragma once

#include <pybind11/eigen.h>
#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include "batch/fit_arrays.hpp"
#include "support/job.hpp"

namespace modelrobust::bindings {

namespace py = pybind11;

using Column = py::array_t<double, py::array::forcecast>;
using Codes = py::array_t<std::int64_t, py::array::c_style | py::array::forcecast>;

void require(bool condition, const std::string& message);

Spec to_spec(const py::handle& spec, Index column_count);
// The position of the name among the choices.
int find_choice(const std::string& name, std::initializer_list<const char*> choices);
// Null for None.
std::shared_ptr<const NonlinearSpec> to_nonlinear_spec(const py::handle& spec, Index column_count,
                                                       Index term_count);
Kernel to_kernel(const std::string& name);
Criterion to_criterion(const std::string& name);

// Columns of one length with any strides. It refers to the arrays, and needs no GIL to copy them.
class Columns {
 public:
  // `rows` is needed only if there may be no columns.
  explicit Columns(const std::vector<Column>& arrays, Index rows = -1);

  Index rows() const { return rows_; }
  Index count() const { return length(starts_); }
  void copy_to(double* out) const;
  Matrix copy() const;

 private:
  Index rows_;
  std::vector<const char*> starts_;
  Indices strides_;
};

// Runs the work as a job without the GIL. Ctrl-C, or an exception in `progress`, stops it.
template <class Work>
auto run_job(int threads, const py::handle& progress, const Work& work) {
  const py::gil_scoped_release released;
  const Job job(threads, [&](double done) {
    const py::gil_scoped_acquire acquired;
    if (PyErr_CheckSignals() != 0) throw py::error_already_set();
    if (progress && !progress.is_none()) progress(done);
  });
  return work();
}

void bind_fit(py::module_& module);
void bind_fits(py::module_& module);
void bind_gp_likelihood(py::module_& module);

}  // namespace modelrobust::bindings
