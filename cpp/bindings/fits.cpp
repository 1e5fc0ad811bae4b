#include "batch/stored_fits.hpp"
#include "bindings/convert.hpp"
#include "fit/gp_fit.hpp"

namespace modelrobust::bindings {
namespace {

using ColumnList = std::vector<Column>;

BatchShape read_shape(const py::handle& source) {
  const auto get_extent = [&](const char* name, int axis) {
    const auto array = source.attr(name).cast<py::array>();
    require(array.ndim() > axis, std::string(name) + " has the wrong shape");
    return array.shape(axis);
  };
  BatchShape shape{get_extent("response", 1),    get_extent("columns", 0),
                   get_extent("response", 0),    get_extent("status", 0),
                   get_extent("weights", 0) > 0, get_extent("groups", 0) > 0};
  shape.grouped = shape.grouped || (shape.row_count == 0 && shape.response_count == 1);
  require(shape.response_count == (shape.grouped ? 1 : shape.fit_count),
          "response has the wrong shape");
  return shape;
}

// The stored fits, with the arrays that they refer to.
class Fits {
 public:
  Fits(const py::handle& spec, const py::handle& source) : Fits(spec, source, read_shape(source)) {}

  const StoredFits& get_all() const { return *fits_; }

  Columns check_columns(const ColumnList& columns) const {
    require(length(columns) == arrays_.column_count, "the columns are not the fit's");
    return Columns(columns);
  }

  // (first fit.*method)(the columns), as a job.
  template <class Method>
  auto call_at_columns(Method method, const ColumnList& list, int threads) const {
    const Columns columns = check_columns(list);
    return run_job(threads, {},
                   [&] { return std::invoke(method, fits_->get_first(), columns.copy()); });
  }

 private:
  Fits(const py::handle& spec, const py::handle& source, const BatchShape& shape)
      : arrays_(to_spec(spec, shape.column_count), shape) {
    arrays_.for_each_array([&]<class T>(BatchArray<T>& target) {
      const auto array = retain<T>(source.attr(target.name));
      require(std::ranges::equal(target.shape, std::span(array.shape(), array.ndim())),
              std::string(target.name) + " has the wrong shape");
      target.data = const_cast<T*>(array.data());  // stored fits only read
    });
    const auto states = retain<double>(source.attr("smoother_states"));
    fits_ = std::make_unique<StoredFits>(arrays_, std::span(states.data(), states.size()));
  }

  template <class T, class Array = py::array_t<T, py::array::c_style | py::array::forcecast>>
  Array retain(const py::handle& source) {
    Array array(py::reinterpret_borrow<py::object>(source));
    retained_.push_back(array);
    return array;
  }

  std::vector<py::object> retained_;
  BatchFitArrays arrays_;
  std::unique_ptr<StoredFits> fits_;
};

// Iterating over the result gives the matrix's columns.
py::object transpose(Matrix matrix) { return py::cast(std::move(matrix)).attr("T"); }

// With a `level`, the variances and the summary too.
py::tuple predict(const Fits& self, const ColumnList& list, const std::optional<Codes>& fits,
                  std::optional<double> level, int threads) {
  const Columns columns = self.check_columns(list);
  require(!fits || fits->size() == columns.rows(), "each row needs its fit");
  require(!level || (*level > 0 && *level < 1), "level must lie between 0 and 1");
  const auto codes = fits ? std::span(fits->data(), fits->size()) : std::span<const std::int64_t>();
  Matrix summary;
  Prediction parts = run_job(threads, {}, [&] {
    const StoredFits& all = self.get_all();
    if (fits)
      return all.predict(columns.copy(), codes, level ? &summary : nullptr, level.value_or(0));
    return level ? all.get_first().predict_intervals(columns.copy(), *level)
                 : all.get_first().predict(columns.copy());
  });
  py::tuple values = py::make_tuple(std::move(parts.model_part), std::move(parts.smooth_part),
                                    std::move(parts.supported));
  if (!level) return values;
  return py::make_tuple(values, transpose(std::move(parts.variances)),
                        transpose(std::move(summary)));
}

Matrix compute_hat_rows(const Fits& self, const std::optional<ColumnList>& columns, int threads) {
  const auto compute = [&](const StoredFit& fit, const Matrix& at) {
    return fit.compute_hat_rows(&at);
  };
  if (columns) return self.call_at_columns(compute, *columns, threads);
  return run_job(threads, {}, [&] { return self.get_all().get_first().compute_hat_rows(nullptr); });
}

Matrix compute_covariances(const Fits& self, const ColumnList& list, const ColumnList& model_list,
                           const Codes& fits, Index block_size, int threads) {
  const Columns columns = self.check_columns(list), model_columns = self.check_columns(model_list);
  require(fits.size() == columns.rows() && fits.size() == model_columns.rows() && block_size > 0,
          "each row needs its fit and block");
  const std::span codes(fits.data(), fits.size());
  return run_job(threads, {}, [&] {
    return self.get_all().compute_covariances(columns.copy(), model_columns.copy(), codes,
                                              block_size);
  });
}

}  // namespace

void bind_fits(py::module_& module) {
  py::class_<Fits> fits(module, "Fits", py::module_local());
  const auto bind_at_columns = [&](const char* name, auto method) {
    fits.def(name, [method](const Fits& self, const ColumnList& columns, int threads) {
      return self.call_at_columns(method, columns, threads);
    });
  };
  bind_at_columns("evaluate_model", &StoredFit::evaluate_model);
  bind_at_columns("compute_model_basis", &StoredFit::compute_model_basis);
  bind_at_columns("compute_model_leverage", &StoredFit::compute_model_leverage);
  fits.def(py::init<const py::handle&, const py::handle&>());
  fits.def("compute_covariances", &compute_covariances);
  fits.def("predict",
           [](const Fits& self, const ColumnList& columns, const std::optional<Codes>& codes,
              int threads) { return predict(self, columns, codes, std::nullopt, threads); });
  fits.def("predict_intervals", &predict);
  bind_at_columns("compute_variance_ratios", &StoredFit::compute_variance_ratios);
  bind_at_columns("find_supported", &StoredFit::find_supported);
  bind_at_columns("compute_relative_variance",
                  [](const StoredFit& fit, const Matrix& at) -> Vector {
                    return fit.predict(at, true).variances.col(Prediction::kRelative);
                  });
  fits.def("compute_params_df", [](const Fits& self, int threads) {
    return run_job(threads, {}, [&] { return self.get_all().get_first().compute_params_df(); });
  });
  fits.def("compute_hat_rows", &compute_hat_rows);
  fits.def("estimate_edf_and_scale", [](const Fits& self, int threads) {
    const Matrix summary = run_job(threads, {}, [&] { return self.get_all().summarize(); });
    return std::pair<Vector, Vector>(summary.col(StoredFits::kEdf),
                                     summary.col(StoredFits::kScale));
  });
  fits.def("get_weight_unit", [](const Fits& self, int threads) {
    return run_job(threads, {},
                   [&] { return self.get_all().get_first().get_rows().training.weight_unit(); });
  });
  fits.def("get_working_rows", [](const Fits& self, int threads) {
    return run_job(threads, {}, [&] {
      const FittedRows& rows = self.get_all().get_first().get_working_fit().get_rows();
      return std::pair<Vector, Vector>(rows.response - rows.fitted,
                                       rows.training.weights() * rows.training.weight_unit());
    });
  });
  fits.def("compute_influence", [](const Fits& self, int threads) {
    Influence influence =
        run_job(threads, {}, [&] { return self.get_all().get_first().compute_influence(); });
    return std::pair(std::move(influence.leverage),
                     std::move(influence.residual_variance_fraction));
  });
  fits.def("compute_covariance_root", [](const Fits& self, int threads) {
    return run_job(threads, {},
                   [&] { return self.get_all().get_first().compute_covariance_root(); });
  });
  fits.def("get_smoother_parameters", [](const Fits& self) {
    const auto* fit = dynamic_cast<const GpFit*>(&self.get_all().get_first().get_working_fit());
    return fit != nullptr ? fit->get_parameters() : NamedValues{};
  });
  fits.def("profile", [](const Fits& self, const std::string& name, const Matrix& bandwidths,
                         const Vector& mixings, int threads) {
    const Criterion criterion = to_criterion(name);
    return run_job(threads, {}, [&] {
      return self.get_all().get_first().compute_profile(criterion, bandwidths, mixings);
    });
  });
}

}  // namespace modelrobust::bindings
