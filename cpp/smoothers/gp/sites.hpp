#pragma once

#include "smoothers/gp/sample.hpp"

namespace modelrobust::gp {

// Rows grouped by identical columns, with the groups numbered by their first rows.
struct SiteGrouping {
  explicit SiteGrouping(const MatrixView& columns);

  Index size() const { return length(offsets) - 1; }
  // Orders each site's rows by their response.
  void sort_rows(const Vector& y);
  // After that: if most rows that share a site also share their response, they are copies, and
  // only their originals stay. Returns each row's original then, and otherwise nothing.
  Indices remove_copies(const Vector& y);

  Indices site_of_row;
  Indices offsets;  // site s has rows[offsets[s]], ..., rows[offsets[s + 1] - 1]
  Indices rows;
};

// Every site, in an order that depends on the data alone: not on the order of rows or columns, nor
// on units. Each beginning of it is a sample that is spread evenly over the response's quantiles.
// `tie_breaker` orders equal means.
Indices order_sites(const Vector& means, const std::function<double(Index)>& tie_breaker);

struct TieStatistics {
  double resolution = 0;       // the median step between distinct values, if many are tied
  double tie_probability = 0;  // that two sites' values are equal
};
TieStatistics measure_ties(Vector values);

}  // namespace modelrobust::gp
