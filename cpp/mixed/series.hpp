#pragma once

#include <optional>

#include "solvers/spec.hpp"

namespace modelrobust::mixed {

// Rows in the order of time. Those that share the levels of every random effect form one series;
// if it has tied times, the model's factors divide it further.
struct Series {
  static constexpr Index kNoRow = -1;

  // Each row is a series of its own.
  explicit Series(Index row_count);
  // Empty if times are tied even so.
  static std::optional<Series> build(const ErrorStructure& errors, const MatrixView& columns);

  // phi^step; 0 for the first row of a series.
  double compute_correlation(Index row, double phi) const;

  Indices order;
  Indices previous;  // each row's predecessor, or kNoRow
  Vector steps;      // the time since then, in median steps; 0 for the first row of a series
  bool has_integer_steps = true;  // only then can phi be negative
};

// T with T'T the inverse of the errors' covariance: (T v)_i = own_i v_i - lagged_i v_previous(i).
struct Whitening {
  // It refers to the series.
  Whitening(const Series& rows, const Vector& weights, double phi);

  Vector apply(const VectorView& values) const;
  Vector apply_precision(const VectorView& values) const;  // T'T values
  Vector compute_precision_diagonal() const;

  const Series& series;
  Vector own;
  Vector lagged;
};

}  // namespace modelrobust::mixed
