#include "mixed/levels.hpp"

#include <algorithm>
#include <numeric>

namespace modelrobust::mixed {

void sort_rows(const MatrixView& columns, const Indices& key_columns, Indices& rows) {
  const auto is_before = [&](Index row, Index other) {
    for (const Index k : key_columns) {
      if (columns(row, k) != columns(other, k)) return columns(row, k) < columns(other, k);
    }
    return row < other;
  };
  if (!std::ranges::is_sorted(rows, is_before)) std::ranges::sort(rows, is_before);
}

bool have_equal_keys(const MatrixView& columns, const Indices& key_columns, Index row,
                     Index other) {
  return std::ranges::all_of(key_columns,
                             [&](Index k) { return columns(row, k) == columns(other, k); });
}

LevelTable::LevelTable(const std::vector<Indices>& effects, const MatrixView& columns)
    : effects_(&effects) {
  for (const Indices& key_columns : effects) {
    Indices rows(columns.rows());
    std::iota(rows.begin(), rows.end(), 0);
    sort_rows(columns, key_columns, rows);
    std::vector<double> keys;
    for (Index i = 0; i < length(rows); ++i) {
      if (i > 0 && have_equal_keys(columns, key_columns, rows[i], rows[i - 1])) continue;
      for (const Index k : key_columns) keys.push_back(columns(rows[i], k));
    }
    keys_.emplace_back(Eigen::Map<Vector>(keys.data(), length(keys)));
  }
}

Index LevelTable::count_levels() const {
  Index count = 0;
  for (Index effect = 0; effect < effect_count(); ++effect) count += count_levels(effect);
  return count;
}

Index LevelTable::get_offset(Index effect) const {
  Index offset = 0;
  for (Index other = 0; other < effect_count(); ++other) {
    if (std::pair(-count_levels(other), other) < std::pair(-count_levels(effect), effect)) {
      offset += count_levels(other);
    }
  }
  return offset;
}

LevelIndices LevelTable::find_levels(const MatrixView& columns) const {
  LevelIndices levels(effect_count(), columns.rows());
  for (Index effect = 0; effect < effect_count(); ++effect) {
    const Indices& key_columns = (*effects_)[effect];
    const Index width = length(key_columns), offset = get_offset(effect);
    for (Index i = 0; i < columns.rows(); ++i) {
      Index low = 0, high = count_levels(effect);
      levels(effect, i) = kUnseen;
      while (low < high) {
        const Index middle = (low + high) / 2;
        const double* key = &keys_[effect][middle * width];
        Index k = 0;
        while (k < width && key[k] == columns(i, key_columns[k])) ++k;
        if (k == width) {
          levels(effect, i) = offset + middle;
          break;
        }
        if (key[k] < columns(i, key_columns[k])) {
          low = middle + 1;
        } else {
          high = middle;
        }
      }
    }
  }
  return levels;
}

void LevelTable::transfer(gp::Archive& archive) {
  archive(keys_);
  gp::require_valid_state(length(keys_) == effect_count());
}

}  // namespace modelrobust::mixed
