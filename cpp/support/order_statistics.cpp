#include "support/order_statistics.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <optional>

#include "support/parallel.hpp"

namespace modelrobust {
namespace {

constexpr Index kMaxRankCountSize = 64;  // up to this size, counting ranks is faster
constexpr Index kMaxStackValues = 1024;

// Reorders the values.
double quickselect(double* values, Index n, double position) {
  const auto rank = static_cast<Index>(position);
  const double fraction = position - double(rank);
  double low = -kInfinity;
  double high = -kInfinity;
  if (n <= kMaxRankCountSize) {
    for (Index i = 0; i < n; ++i) {
      Index below = 0;
      for (Index j = 0; j < n; ++j) below += static_cast<Index>(values[j] < values[i]);
      low = std::max(low, below <= rank ? values[i] : -kInfinity);
      high = std::max(high, below <= rank + 1 ? values[i] : -kInfinity);
    }
  } else {
    std::nth_element(values, values + rank, values + n);
    low = values[rank];
    if (fraction > 0) high = *std::min_element(values + rank + 1, values + n);
  }
  return fraction > 0 ? low + fraction * (high - low) : low;
}

struct FilterCounts {
  Index below = 0;
  Index inside = 0;
};

// Copies the values in [low, high] to `out`, whose capacity is at least n.
FilterCounts filter_range(const double* values, Index n, double low, double high, double* out) {
  FilterCounts counts;
  Index i = 0;
#ifdef EIGEN_VECTORIZE_AVX512
  for (; i + 8 <= n; i += 8) {
    const __m512d pack = _mm512_loadu_pd(values + i);
    const __mmask8 below = _mm512_cmp_pd_mask(pack, _mm512_set1_pd(low), _CMP_LT_OQ);
    const __mmask8 inside = _mm512_mask_cmp_pd_mask(static_cast<__mmask8>(~below), pack,
                                                    _mm512_set1_pd(high), _CMP_LE_OQ);
    _mm512_storeu_pd(out + counts.inside, _mm512_maskz_compress_pd(inside, pack));
    counts.below += _mm_popcnt_u32(below);
    counts.inside += _mm_popcnt_u32(inside);
  }
#elif defined(EIGEN_VECTORIZE_AVX2)
  // For each mask of four doubles, the permutation of 32-bit lanes that moves them to the front.
  static constexpr auto kCompressions = [] {
    std::array<std::array<int, 8>, 16> table{};
    for (unsigned mask = 0; mask < 16; ++mask) {
      for (int lane = 0, count = 0; lane < 8; ++lane) {
        if ((mask >> lane / 2 & 1) != 0) table[mask][count++] = lane;
      }
    }
    return table;
  }();
  for (; i + 4 <= n; i += 4) {
    const __m256d pack = _mm256_loadu_pd(values + i);
    const unsigned below = _mm256_movemask_pd(_mm256_cmp_pd(pack, _mm256_set1_pd(low), _CMP_LT_OQ));
    const unsigned inside =
        _mm256_movemask_pd(_mm256_cmp_pd(pack, _mm256_set1_pd(high), _CMP_LE_OQ)) & ~below;
    const __m256i order =
        _mm256_loadu_si256(reinterpret_cast<const __m256i*>(kCompressions[inside].data()));
    _mm256_storeu_pd(out + counts.inside,
                     _mm256_castps_pd(_mm256_permutevar8x32_ps(_mm256_castpd_ps(pack), order)));
    counts.below += _mm_popcnt_u32(below);
    counts.inside += _mm_popcnt_u32(inside);
  }
#endif
  for (; i < n; ++i) {
    const auto below = static_cast<Index>(values[i] < low);
    out[counts.inside] = values[i];
    counts.inside += static_cast<Index>(values[i] <= high) - below;
    counts.below += below;
  }
  return counts;
}

// The statistic, if it lies in [low, high].
std::optional<double> select_between(const VectorView& values, double position, double low,
                                     double high) {
  const auto select_from = [&](double* selected, FilterCounts counts) -> std::optional<double> {
    const double local = position - double(counts.below);
    if (local < 0 || local > double(counts.inside - 1)) return std::nullopt;
    return quickselect(selected, counts.inside, local);
  };
  if (values.size() <= kMaxStackValues) {
    double selected[kMaxStackValues];
    return select_from(selected, filter_range(values.data(), values.size(), low, high, selected));
  }
  struct Part {
    Index below = 0;
    std::vector<double> selected;
  };
  Part all = reduce_chunks(
      values.size(),
      [&](Index begin, Index count) {
        double selected[kChunkSize];
        const FilterCounts counts = filter_range(values.data() + begin, count, low, high, selected);
        return Part{counts.below, {selected, selected + counts.inside}};
      },
      [](Part& sum, const Part& part) {
        sum.below += part.below;
        sum.selected.insert(sum.selected.end(), part.selected.begin(), part.selected.end());
      });
  return select_from(all.selected.data(), {all.below, length(all.selected)});
}

}  // namespace

double select_order_statistic(const VectorView& values, double position, double hint) {
  const Index n = values.size();
  if (hint > 0) {
    const double narrow = std::clamp(10 / double(n), 0.004, 0.2);
    for (const double width : {narrow, 6 * narrow}) {
      const auto found = select_between(values, position, hint / (1 + width), hint * (1 + width));
      if (found) return *found;
    }
  }
  if (n > kChunkSize) {
    // Bracket by a sample's order statistics, four standard errors to each side.
    const auto size = static_cast<Index>(std::pow(double(n), 2.0 / 3));
    Vector sample = values(Eigen::seqN(0, size, n / size));
    const double centre = position / double(n) * double(size);
    const double margin = 2 * std::sqrt(double(size));
    const double first = centre - margin, last = centre + margin;
    const double low = first < 0 ? -kInfinity : quickselect(sample.data(), size, first);
    const double high =
        last > double(size - 1) ? kInfinity : quickselect(sample.data(), size, last);
    if (const auto found = select_between(values, position, low, high)) return *found;
  }
  return select_between(values, position, -kInfinity, kInfinity).value_or(kNaN);
}

}  // namespace modelrobust
