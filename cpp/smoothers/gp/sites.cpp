#include "smoothers/gp/sites.hpp"

#include <algorithm>
#include <bit>
#include <numbers>
#include <numeric>

#include "support/order_statistics.hpp"
#include "support/parallel.hpp"

namespace modelrobust::gp {

SiteGrouping::SiteGrouping(const MatrixView& columns) : site_of_row(columns.rows()), offsets{0} {
  const Index n = columns.rows();
  std::vector<std::uint64_t> hashes(n);
  for_each_chunk(n, [&](Index begin, Index count) {
    for (Index k = 0; k < columns.cols(); ++k) {
      for (Index i = begin; i < begin + count; ++i) {
        const std::uint64_t mixed = hashes[i] ^ std::bit_cast<std::uint64_t>(columns(i, k) + 0.0);
        hashes[i] = (mixed ^ mixed >> 32) * 0x9e3779b97f4a7c15;
      }
    }
  });
  const int bit_count = int(std::bit_width(std::size_t(2 * n)));
  Indices first_rows(std::size_t{1} << bit_count, -1);
  for (Index i = 0; i < n; ++i) {
    auto slot = hashes[i] >> (64 - bit_count);
    while (first_rows[slot] >= 0 && (hashes[first_rows[slot]] != hashes[i] ||
                                     columns.row(first_rows[slot]) != columns.row(i))) {
      slot = (slot + 1) & (first_rows.size() - 1);
    }
    if (first_rows[slot] < 0) {
      first_rows[slot] = i;
      site_of_row[i] = size();
      offsets.push_back(0);
    }
    site_of_row[i] = site_of_row[first_rows[slot]];
    ++offsets[site_of_row[i] + 1];
  }
  std::partial_sum(offsets.begin(), offsets.end(), offsets.begin());
  rows.resize(n);
  Indices next = offsets;
  for (Index i = 0; i < n; ++i) rows[next[site_of_row[i]]++] = i;
}

void SiteGrouping::sort_rows(const Vector& y) {
  for (Index s = 0; size() < y.size() && s < size(); ++s) {
    std::sort(rows.begin() + offsets[s], rows.begin() + offsets[s + 1],
              [&](Index a, Index b) { return y[a] < y[b]; });
  }
}

Indices SiteGrouping::remove_copies(const Vector& y) {
  if (size() == y.size()) return {};
  Indices originals(y.size()), kept_offsets{0}, kept;
  for (Index s = 0; s < size(); ++s) {
    for (Index i = offsets[s]; i < offsets[s + 1]; ++i) {
      if (i == offsets[s] || y[rows[i]] != y[kept.back()]) kept.push_back(rows[i]);
      originals[rows[i]] = kept.back();
    }
    kept_offsets.push_back(length(kept));
  }
  const Index copy_count = y.size() - length(kept), replicate_count = length(kept) - size();
  if (copy_count <= replicate_count) return {};
  offsets = std::move(kept_offsets);
  rows = std::move(kept);
  return originals;
}

Indices order_sites(const Vector& means, const std::function<double(Index)>& tie_breaker) {
  const Index n = means.size();
  // In single precision, so that the rounding of a mean decides nothing.
  struct Key {
    float mean;
    double tie_break;
    Index site;
  };
  std::vector<Key> keys(n);
  for_each_chunk(n, [&](Index begin, Index count) {
    for (Index s = begin; s < begin + count; ++s)
      keys[s] = {float(means[s] + std::numbers::pi), 0, s};
  });
  std::ranges::sort(keys, {}, &Key::mean);
  for (Index begin = 0, end = 0; begin < n; begin = end) {
    while (end < n && keys[end].mean == keys[begin].mean) ++end;
    if (end - begin == 1) continue;
    const auto ties = std::span(keys).subspan(begin, end - begin);
    for (Key& key : ties) key.tie_break = tie_breaker(key.site);
    std::ranges::sort(ties, {}, &Key::tie_break);
  }
  auto stride = Index(double(n) / std::numbers::phi);
  while (std::gcd(stride, n) != 1) ++stride;
  Indices order(n);
  for (Index i = 0, position = n / 2; i < n; ++i, position = (position + stride) % n) {
    order[i] = keys[position].site;
  }
  return order;
}

TieStatistics measure_ties(Vector values) {
  std::sort(values.begin(), values.end());
  const Index n = values.size();
  Vector steps(n);
  Index step_count = 0;
  TieStatistics statistics;
  for (Index begin = 0, end = 0; begin < n; begin = end) {
    while (end < n && values[end] == values[begin]) ++end;
    if (end < n) steps[step_count++] = values[end] - values[begin];
    statistics.tie_probability += double((end - begin) * (end - begin - 1)) / square(double(n));
  }
  if (step_count > 0 && 2 * step_count < n) {
    statistics.resolution =
        select_order_statistic(steps.head(step_count), 0.25 * double(step_count - 1));
  }
  return statistics;
}

}  // namespace modelrobust::gp
