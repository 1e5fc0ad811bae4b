#pragma once

#include <deque>
#include <functional>
#include <span>
#include <variant>

#include "solvers/spec.hpp"

namespace modelrobust {

// One array of BatchFitArrays, in row-major order. The caller owns the memory.
template <class T>
struct BatchArray {
  enum Role { kOther, kRowOutput, kFitOutput };

  // The entries of a kFitOutput that belong to one fit.
  Eigen::Map<Eigen::VectorX<T>> get_fit(Index fit) const {
    const Index width = shape.size() > 1 ? shape[1] : 1;
    return {data + fit * width, width};
  }
  T& operator[](Index i) const { return data[i]; }
  bool is_empty() const { return shape[0] == 0; }

  const char* name;
  Indices shape;
  Role role;
  T failure_value;  // of the outputs of a failed fit
  T* data = nullptr;
};

struct BatchShape {
  Index row_count;
  Index column_count;
  Index response_count;
  Index fit_count;
  bool weighted;
  bool grouped;
};

// The arrays of the class of this name in _results/arrays.py, which describes them. One line below
// declares an array's name, type, shape and failure value.
class BatchFitArrays : public BatchShape {
  template <class T>
  using Array = BatchArray<T>;
  using AnyArray =
      std::variant<Array<double>, Array<std::int64_t>, Array<std::uint8_t>, Array<bool>>;

  template <class T>
  Array<T>& declare(const char* name, Indices shape, typename Array<T>::Role role = {},
                    T failure = {}) {
    return std::get<Array<T>>(
        arrays_.emplace_back(Array<T>{name, std::move(shape), role, failure}));
  }
  Array<double>& per_row(const char* name, bool present) {
    return declare<double>(name, {present ? response_count : 0, row_count},
                           Array<double>::kRowOutput, kNaN);
  }
  template <class T>
  Array<T>& per_fit(const char* name, T failure, std::optional<Index> width = {}) {
    Indices shape = width ? Indices{fit_count, *width} : Indices{fit_count};
    return declare<T>(name, std::move(shape), Array<T>::kFitOutput, failure);
  }

  std::deque<AnyArray> arrays_;

 public:
  BatchFitArrays(Spec fit_spec, BatchShape shape) : BatchShape(shape), spec(std::move(fit_spec)) {}
  BatchFitArrays(const BatchFitArrays&) = delete;
  BatchFitArrays& operator=(const BatchFitArrays&) = delete;

  // visit(BatchArray<T>&) for each array.
  template <class Visit>
  void for_each_array(const Visit& visit) {
    for (AnyArray& array : arrays_) std::visit(visit, array);
  }
  Eigen::Map<const Matrix> get_all_columns() const {
    return {columns.data, row_count, column_count};
  }

  const Spec spec;

  Array<double>& columns = declare<double>("columns", {column_count, row_count});
  Array<double>& response = declare<double>("response", {response_count, row_count});
  Array<double>& weights = declare<double>("weights", {weighted ? row_count : 0});
  Array<std::int64_t>& groups = declare<std::int64_t>("groups", {grouped ? row_count : 0});

  Array<double>& fitted = per_row("fitted", true);
  Array<std::uint8_t>& row_status = declare<std::uint8_t>("row_status", fitted.shape);
  Array<double>& model_weights = per_row("model_weights", spec.is_robust() && spec.has_model());
  Array<double>& smooth_weights = per_row("smooth_weights", spec.is_robust() && spec.has_smooth());
  Array<double>& smooth_input = per_row("smooth_input", spec.has_smooth());

  Array<std::int64_t>& status = per_fit<std::int64_t>("status", 0);
  Array<std::int64_t>& status_detail = per_fit<std::int64_t>("status_detail", 0);
  Array<double>& centre = per_fit("centre", kNaN, column_count);
  Array<double>& unit = per_fit("unit", kNaN, column_count);
  Array<double>& lower = per_fit("lower", kNaN, column_count);
  Array<double>& upper = per_fit("upper", kNaN, column_count);
  Array<double>& coefficients = per_fit("coefficients", kNaN, length(spec.terms));
  Array<double>& params = per_fit("params", kNaN, length(spec.terms));
  Array<bool>& aliased = per_fit("aliased", false, length(spec.terms));
  Array<std::uint8_t>& param_status =
      per_fit<std::uint8_t>("param_status", 0, spec.nonlinear ? length(spec.terms) : 0);
  Array<double>& bandwidth = per_fit("bandwidth", kNaN, length(spec.smooth_columns));
  Array<double>& mixing = per_fit("mixing", kNaN);
  Array<std::int64_t>& passes = per_fit<std::int64_t>("passes", 0);
  Array<double>& robust_scale = per_fit("robust_scale", kNaN);
  Array<double>& autocorrelation = per_fit("autocorrelation", kNaN);
  Array<double>& variance_components =
      per_fit("variance_components", kNaN, length(spec.errors.random_effects));
  Array<bool>& converged = per_fit("converged", false);
  Array<bool>& at_bound = per_fit("at_bound", false);
  Array<std::int64_t>& smoother = per_fit<std::int64_t>("smoother", 0);
  Array<double>& log_floors = per_fit("log_floors", 0.0, column_count);
  Array<std::uint8_t>& family = per_fit<std::uint8_t>("family", 0);
  Array<double>& dispersion = per_fit("dispersion", kNaN);
  Array<bool>& separated = per_fit("separated", false);
  // Into smoother_states, which holds the fits' smoother states one after another.
  Array<std::int64_t>& smoother_state_offsets =
      declare<std::int64_t>("smoother_state_offsets", {fit_count + 1});
};

// Rows sorted by their fit, in input order within each. Rows of fit -1 are left out.
class Grouping {
 public:
  // Throws std::invalid_argument for any other fit outside [0, fits).
  Grouping(std::span<const std::int64_t> fit_of_row, Index fits);

  std::span<const Index> rows(Index fit) const {
    return std::span(rows_).subspan(offsets_[fit], offsets_[fit + 1] - offsets_[fit]);
  }

 private:
  Indices rows_;
  Indices offsets_;
};

// One fit's rows of the arrays.
class FitRows {
 public:
  // `grouping` is null without groups.
  FitRows(const BatchFitArrays& arrays, const Grouping* grouping, Index fit);
  FitRows(const FitRows&) = delete;
  FitRows& operator=(const FitRows&) = delete;

  Index size() const { return arrays_.grouped ? length(rows_) : arrays_.row_count; }
  // Row i's index among all the rows.
  Index get_row(Index i) const { return arrays_.grouped ? rows_[i] : i; }
  MatrixView columns() const {
    return arrays_.grouped ? MatrixView(columns_) : arrays_.get_all_columns();
  }
  VectorView weights() const;
  // Row i's entry of an array with a row for each response.
  template <class T>
  T& at(const BatchArray<T>& array, Index i) const {
    return array[first_ + get_row(i)];
  }
  // All its entries of such an array: a view, or a copy in `storage`.
  VectorView read(const BatchArray<double>& array, Vector& storage) const;

 private:
  const BatchFitArrays& arrays_;
  std::span<const Index> rows_;
  Index first_;
  Matrix columns_;
  Vector weights_;
};

// run(first, last) over the fits, given each one's rows. Small fits share the threads in batches;
// a fit that is a large part of the whole has all threads to itself.
void for_each_fit_batch(Index fits, const std::function<Index(Index)>& count_rows,
                        const std::function<void(Index, Index)>& run);

}  // namespace modelrobust
