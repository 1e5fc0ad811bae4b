#include "batch/fit_arrays.hpp"

#include <numeric>
#include <stdexcept>

#include "support/parallel.hpp"

namespace modelrobust {

Grouping::Grouping(std::span<const std::int64_t> fit_of_row, Index fits) : offsets_(fits + 1) {
  for (const std::int64_t fit : fit_of_row) {
    if (fit < -1 || fit >= fits) throw std::invalid_argument("a row belongs to no known fit");
    if (fit >= 0) ++offsets_[fit + 1];
  }
  std::partial_sum(offsets_.begin(), offsets_.end(), offsets_.begin());
  rows_.resize(offsets_.back());
  Indices next = offsets_;
  for (Index i = 0; i < length(fit_of_row); ++i) {
    if (fit_of_row[i] >= 0) rows_[next[fit_of_row[i]]++] = i;
  }
}

FitRows::FitRows(const BatchFitArrays& arrays, const Grouping* grouping, Index fit)
    : arrays_(arrays), first_(arrays.grouped ? 0 : fit * arrays.row_count) {
  if (grouping == nullptr) return;
  rows_ = grouping->rows(fit);
  columns_ = take_rows(arrays.get_all_columns(), rows_);
  if (arrays.weighted)
    weights_ = take(Eigen::Map<const Vector>(arrays.weights.data, arrays.row_count), rows_);
}

VectorView FitRows::weights() const {
  if (arrays_.grouped || !arrays_.weighted) return weights_;
  return Eigen::Map<const Vector>(arrays_.weights.data, arrays_.row_count);
}

VectorView FitRows::read(const BatchArray<double>& array, Vector& storage) const {
  const Eigen::Map<const Vector> all(array.data + first_, arrays_.row_count);
  if (!arrays_.grouped) return all;
  return storage = take(all, rows_);
}

void for_each_fit_batch(Index fits, const std::function<Index(Index)>& count_rows,
                        const std::function<void(Index, Index)>& run) {
  if (fits == 1) {
    run(0, 1);
    return;
  }
  Index total_rows = 0;
  for (Index f = 0; f < fits; ++f) total_rows += count_rows(f);
  const Index large = std::max<Index>(20000, total_rows / 8);
  const Index batch_rows = std::clamp<Index>(total_rows / 64, 1, 4000);
  Index rows_left = total_rows;
  std::vector<Range> batches;
  Index in_batch = batch_rows;
  for (Index f = 0; f < fits; ++f) {
    const Index rows = count_rows(f);
    if (rows > large) {
      const ProgressScope progress(double(rows) / double(rows_left));
      run(f, f + 1);
      rows_left -= rows;
      in_batch = batch_rows;
      continue;
    }
    if (in_batch >= batch_rows) {
      batches.push_back({f, f});
      in_batch = 0;
    }
    ++batches.back().end;
    in_batch += rows;
  }
  parallel_for(length(batches), 2000 * double(rows_left),
               [&](Index i) { run(batches[i].begin, batches[i].end); });
}

}  // namespace modelrobust
