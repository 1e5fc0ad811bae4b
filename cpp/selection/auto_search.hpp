#pragma once

#include "selection/auto_likelihood.hpp"

namespace modelrobust {

// Looks for the posterior mean of the bandwidths, one line at a time.
class BandwidthSearch {
 public:
  // `bandwidth_factor` is the kernel's bandwidth for the smoothness that the Gaussian has at 1.
  BandwidthSearch(const Likelihood& likelihood, bool shared, double bandwidth_factor);

  // Tries one bandwidth for all variables over its whole range, then single variables and pairs,
  // and moves to the best. Returns the deviance of them all together.
  double search_coarsely();
  // Its cheap part: bandwidths that are narrow in one or two variables only.
  double search_subsets();
  // Call when the likelihood's rows have changed since the coarse search.
  void update_rows();
  // Moves along all bandwidths together.
  void search_common_scale();
  // Moves along each bandwidth in turn, unless they are shared.
  void search_each_axis();

  const Vector& bandwidth() const { return current_.bandwidth; }
  const Evidence& evidence() const { return current_.evidence; }
  // The deviance, plus the prior's penalties.
  double cost() const { return current_.cost; }
  // Whether a variable with more than a few levels has the narrowest bandwidth allowed.
  bool is_at_lower_bound() const;

 private:
  struct Candidate {
    Vector bandwidth;
    Evidence evidence;
    double cost = kInfinity;
  };

  void find_lower_bounds();
  double scan_geometric_grid();
  double scan_subsets();
  Vector clamp_bandwidth(const Vector& bandwidth) const;
  Candidate evaluate(const Vector& bandwidth) const;
  template <class Line>
  void search_line(const Line& line);

  const Likelihood& likelihood_;
  bool shared_;
  double bandwidth_factor_;
  Vector lower_bounds_;
  Candidate current_;
};

}  // namespace modelrobust
