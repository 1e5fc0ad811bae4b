#pragma once

#include <span>

#include "smoothers/gp/archive.hpp"

namespace modelrobust::mixed {

// Sorts `rows` by the values of `key_columns`, the first of them foremost.
void sort_rows(const MatrixView& columns, const Indices& key_columns, Indices& rows);
bool have_equal_keys(const MatrixView& columns, const Indices& key_columns, Index row, Index other);

// A row for each random effect and a column for each data row.
using LevelIndices = Eigen::Matrix<Index, Eigen::Dynamic, Eigen::Dynamic>;

// Numbers the levels of all the random effects. Those of an effect with more levels come first,
// which is the order of elimination that keeps a nested design's factor sparse.
class LevelTable {
 public:
  static constexpr Index kUnseen = -1;

  // It refers to `effects`, which has the key columns of each.
  explicit LevelTable(const std::vector<Indices>& effects) : effects_(&effects) {}
  LevelTable(const std::vector<Indices>& effects, const MatrixView& columns);

  Index effect_count() const { return length(*effects_); }
  Index count_levels(Index effect) const {
    return keys_[effect].size() / length((*effects_)[effect]);
  }
  Index count_levels() const;
  Index get_offset(Index effect) const;
  LevelIndices find_levels(const MatrixView& columns) const;

  void transfer(gp::Archive& archive);

 private:
  const std::vector<Indices>* effects_;
  std::vector<Vector> keys_;  // of each effect's levels, ascending, one after another
};

}  // namespace modelrobust::mixed
