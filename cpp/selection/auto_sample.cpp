#include "selection/auto_sample.hpp"

#include <cmath>

#include "support/parallel.hpp"

namespace modelrobust {
namespace {

constexpr struct {
  Index initial_cells[3] = {256, 16, 8};  // for each of one, two or three variables
  Index min_occupied_cells = 100;         // beyond twice the model's rank
  double cells_per_bandwidth = 3;         // at least
  double max_between_ratio = 1.5;         // variance between cells over that within them
  double max_within_ratio = 1.25;         // variance within cells over that within the finest
  double max_finest_cells = 32768;        // in all
  Index max_initial_rows = 1400;          // in the first subsample
  Index max_cheap_rows = 3400;            // equivalent rows for which direct sums are cheap
  Index max_whole_rows = 10000;           // up to which the last subsample is all rows
  double window_bandwidths = 5;           // the width of a direct sum
  Index growth_factor = 3;                // between successive subsamples
} kSampleOptions;

}  // namespace

SearchSample::SearchSample(const Problem& problem, const SmoothData& data, const Vector& bandwidth,
                           const VectorView& robust_weights)
    : data_(data),
      source_{data.point_set.points(), data.target,
              problem.spec.smooths_residuals() ? &problem.training.model() : nullptr,
              problem.spec.degree > 0},
      weights_(problem.training.combine_weights(robust_weights)),
      size_(data.point_set.size()),
      last_size_(size_) {
  const Index d = data.point_set.variable_count();
  if (d <= std::ssize(kSampleOptions.initial_cells) && !problem.spec.span) {
    cells_.assign(d, kSampleOptions.initial_cells[d - 1]);
    for (Index k = 0; k < bandwidth.size(); ++k) {
      cells_[k] = std::max(cells_[k],
                           Index(std::min(kSampleOptions.cells_per_bandwidth / bandwidth[k], 1e9)));
    }
    return;
  }

  if (size_ > kSampleOptions.max_whole_rows) {
    last_size_ =
        problem.spec.span ? kSampleOptions.max_whole_rows : size_ / kSampleOptions.growth_factor;
  }
  size_ = last_size_;
  while (bandwidth.size() == 0 && size_ > kSampleOptions.max_initial_rows)
    size_ = ceil_div(size_, kSampleOptions.growth_factor);
  if (get_fraction() < 1) ranks_ = compute_sampling_ranks(source_, weights_);
}

bool SearchSample::is_search_cheap(const Vector& bandwidth) const {
  const double near =
      (kSampleOptions.window_bandwidths * bandwidth.array()).min(1.0).prod();  // of all pairs
  return ranks_.size() == 0 || (size_ <= kSampleOptions.max_whole_rows &&
                                double(size_) * std::sqrt(near) <= kSampleOptions.max_cheap_rows);
}

bool SearchSample::is_sample_fraction_small() const {
  return get_fraction() < 1.1 / (kSampleOptions.growth_factor * kSampleOptions.growth_factor);
}

Indices SearchSample::get_sampled_rows() const {
  Indices rows;
  for (Index i = 0; i < ranks_.size(); ++i) {
    if (ranks_[i] < get_fraction()) rows.push_back(i);
  }
  return rows;
}

SearchRows SearchSample::rows() {
  if (get_fraction() < 1) {
    return make_search_rows(source_, (ranks_.array() < get_fraction()).select(weights_, 0), {});
  }
  for (;;) {
    double count = 1;
    for (const Index cells : cells_) count *= double(cells);
    if (2 * count > double(size_)) cells_.clear();
    SearchRows rows = make_search_rows(source_, weights_, cells_);
    if (rows.exact || rows.size() >= kSampleOptions.min_occupied_cells + 2 * rows.basis.cols())
      return rows;
    for (Index k = 0; k < length(cells_); ++k) refine(k);
  }
}

void SearchSample::refine(Index axis) { cells_[axis] *= cells_.size() == 1 ? 4 : 2; }

// A wave shorter than a cell averages out, and passes for noise. Much finer cells tell them apart.
bool SearchSample::has_within_bin_signal(const SearchRows& rows) {
  const double within = rows.within_squares / rows.within_dof;
  const double between = rows.weights.dot(rows.values.cwiseAbs2()) / double(size_);
  const double count = std::min(0.5 * double(size_), kSampleOptions.max_finest_cells);
  const auto finest = Index(std::pow(count, 1 / double(cells_.size())));
  if (within < between || finest < 2 * std::ranges::min(cells_)) return false;
  if (std::isnan(finest_variance_)) {
    const SearchRows fine = make_search_rows({source_.points, source_.values, nullptr, false},
                                             weights_, Indices(cells_.size(), finest));
    finest_variance_ = fine.within_squares / fine.within_dof;
  }
  return within > kSampleOptions.max_within_ratio * finest_variance_ + between;
}

bool SearchSample::refine_for_noise(const SearchRows& rows, double noise) {
  if (rows.exact) return false;
  if (noise * rows.within_dof <= kSampleOptions.max_between_ratio * rows.within_squares &&
      !has_within_bin_signal(rows)) {
    return false;
  }
  for (Index k = 0; k < length(cells_); ++k) refine(k);
  return true;
}

bool SearchSample::refine_for_bandwidth(const SearchRows& rows, const Vector& bandwidth) {
  bool refined = false;
  for (Index k = 0; k < length(cells_) && !rows.exact; ++k) {
    if (bandwidth[k] * double(cells_[k]) >= kSampleOptions.cells_per_bandwidth) continue;
    refine(k);
    refined = true;
  }
  return refined;
}

bool SearchSample::grow() {
  if (size_ == last_size_) return false;
  size_ = std::min(kSampleOptions.growth_factor * size_, last_size_);
  return true;
}

void SearchSample::update_weights(const LocalSmootherOptions& options, int passes, double mixing) {
  const auto robust_weights = [&](const SmoothData& data) {
    return fit_robust_smooth(data, options, passes, mixing, 1).robust_weights;
  };
  if (get_fraction() == 1) {
    assign(weights_, data_.weights.cwiseProduct(robust_weights(data_)));
    return;
  }
  const Indices rows = get_sampled_rows();
  const PointSet point_set(data_.point_set.points()(rows, Eigen::all));
  const Vector weights = data_.weights(rows);
  const Vector target = data_.target(rows);
  const Vector residuals = data_.residuals(rows);
  weights_(rows) =
      weights.cwiseProduct(robust_weights({point_set, weights, target, residuals, data_.centre,
                                           data_.rank, data_.rounding, data_.loss}));
}

}  // namespace modelrobust
