#pragma once

#include "selection/auto_rows.hpp"
#include "solvers/robust_smooth.hpp"

namespace modelrobust {

// Decides which binned sample or subsample represents the data while the automatic rule searches,
// and keeps their robust weights. In up to three variables many rows are merged over a lattice that
// is refined as the bandwidths narrow. In more, or with a span, a sample grows threefold at a time.
class SearchSample {
 public:
  // `bandwidth` is the given one, in the Gaussian kernel's terms; empty if it is to be chosen.
  // It refers to the problem and the data.
  SearchSample(const Problem& problem, const SmoothData& data, const Vector& bandwidth,
               const VectorView& robust_weights);

  SearchRows rows();
  // The user's weights times the robust ones, for all rows.
  const Vector& weights() const { return weights_; }
  // The fraction of the rows that is in the sample.
  double get_fraction() const { return double(size_) / double(weights_.size()); }
  // Whether direct sums over the sample are cheap enough to try many candidates near this
  // bandwidth, or of any width if it is empty.
  bool is_search_cheap(const Vector& bandwidth) const;
  // Whether the sample is at most a ninth of the rows, so that it is cheap beside the final fit.
  bool is_sample_fraction_small() const;

  // These say whether the rows changed. `noise` is the variance that the best fit leaves.
  bool refine_for_noise(const SearchRows& rows, double noise);
  bool refine_for_bandwidth(const SearchRows& rows, const Vector& bandwidth);
  bool grow();
  // Takes the robust weights from one step of the iteration at these options.
  void update_weights(const LocalSmootherOptions& options, int passes, double mixing);

 private:
  Indices get_sampled_rows() const;
  void refine(Index axis);
  bool has_within_bin_signal(const SearchRows& rows);

  const SmoothData& data_;
  RowSource source_;
  Vector weights_;
  Indices cells_;  // for each variable; empty if rows are not merged
  Vector ranks_;   // see compute_sampling_ranks; empty if all rows are always in
  Index size_;
  Index last_size_;
  double finest_variance_ = kNaN;  // found on first need
};

}  // namespace modelrobust
