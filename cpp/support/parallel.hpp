#pragma once

#include <algorithm>
#include <functional>
#include <span>

#include "support/job.hpp"

// Loops over rows. Chunks are fixed and merged in order, so the thread count changes no result.
namespace modelrobust {

inline constexpr Index kChunkSize = 8192;

template <class Task>
void parallel_for(Index count, double nanoseconds, const Task& task) {
  run_tasks(count, nanoseconds, std::cref(task));
}

// body(begin, count) over [0, n).
template <class Body>
void for_each_chunk(Index n, const Body& body, double nanoseconds_per_row = 1) {
  if (n <= kChunkSize) {
    body(Index{0}, n);
    return;
  }
  parallel_for(ceil_div(n, kChunkSize), double(n) * nanoseconds_per_row,
               [&](Index i) { body(i * kChunkSize, std::min(kChunkSize, n - i * kChunkSize)); });
}

// Folds body(begin, count) over [0, n) with merge(total, part), which updates the total.
template <class Body, class Merge>
auto reduce_chunks(Index n, const Body& body, const Merge& merge, double nanoseconds_per_row = 1) {
  if (n <= kChunkSize) return body(Index{0}, n);
  std::vector<decltype(body(n, n))> parts(ceil_div(n, kChunkSize));
  for_each_chunk(
      n, [&](Index begin, Index count) { parts[begin / kChunkSize] = body(begin, count); },
      nanoseconds_per_row);
  for (std::size_t i = 1; i < parts.size(); ++i) merge(parts[0], parts[i]);
  return std::move(parts[0]);
}

template <class Body>
auto sum_chunks(Index n, const Body& body, double nanoseconds_per_row = 1) {
  return reduce_chunks(
      n, body, [](auto& total, const auto& part) { total += part; }, nanoseconds_per_row);
}

inline void take_into(const VectorView& values, std::span<const Index> rows, VectorRef out) {
  for_each_chunk(length(rows), [&](Index begin, Index count) {
    for (Index i = begin; i < begin + count; ++i) out[i] = values[rows[i]];
  });
}

inline Vector take(const VectorView& values, std::span<const Index> rows) {
  Vector out = make_vector(length(rows));
  take_into(values, rows, out);
  return out;
}

inline Matrix take_rows(const MatrixView& values, std::span<const Index> rows) {
  Matrix out = make_matrix(length(rows), values.cols());
  for (Index k = 0; k < values.cols(); ++k) take_into(values.col(k), rows, out.col(k));
  return out;
}

// The following take an Eigen expression of one column.

template <class Expression>
void assign(VectorRef out, const Expression& values) {
  for_each_chunk(out.size(), [&](Index begin, Index count) {
    out.segment(begin, count) = values.segment(begin, count).matrix();
  });
}

template <class Expression>
Vector evaluate_vector(const Expression& values) {
  Vector out = make_vector(values.size());
  assign(out, values);
  return out;
}

// Eigen peels the sum of a stored array by its alignment, which would change the rounding from run
// to run. It does not peel the sum of an expression.
template <class Expression>
double sum_reproducibly(const Expression& values) {
  return (values.array() * 1.0).sum();
}

template <class Expression>
double parallel_sum(const Expression& values) {
  return sum_chunks(values.size(), [&](Index begin, Index count) -> double {
    return sum_reproducibly(values.segment(begin, count));
  });
}

template <class Expression>
double parallel_max(const Expression& values) {
  return reduce_chunks(
      values.size(),
      [&](Index begin, Index count) -> double { return values.segment(begin, count).maxCoeff(); },
      [](double& maximum, double part) { maximum = std::max(maximum, part); });
}

}  // namespace modelrobust
