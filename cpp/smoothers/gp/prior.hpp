#pragma once

#include "numerics/lbfgs.hpp"
#include "smoothers/gp/likelihood.hpp"

namespace modelrobust::gp {

// Normal priors on the logarithms of the hyperparameters. Those of one group share a mean, which
// has a normal prior itself: many inactive terms then shrink each other.
class Prior {
 public:
  // Every hyperparameter is fixed until it is given a distribution.
  explicit Prior(Index size);

  void set(Index index, double centre, double log_deviation, double lower, double upper);
  void fix(Index begin, Index end) { precisions_.segment(begin, end - begin).setZero(); }
  void add_group(Indices members, double mean_log_deviation);
  bool is_free(Index index) const { return precisions_[index] > 0; }
  double get_centre(Index index) const { return std::exp(centres_[index]); }

  // Moves the free hyperparameters towards the posterior's mode, and returns minus the log
  // evidence there. `on_improvement` is called after each evaluation that is the best so far.
  double find_mode(const std::function<LikelihoodValue(const Vector&)>& evaluate,
                   LbfgsMinimizer& minimizer, Index max_evaluations, const Layout& layout,
                   Vector& hyperparameters, const std::function<void()>& on_improvement = {}) const;

 private:
  struct Group {
    Indices members;
    double mean_precision;
  };

  Vector centres_, precisions_, lower_, upper_;
  std::vector<Group> groups_;
};

// The prior of a process on this sample. `reference_variance` is what the smooth has to explain:
// the variance that the trend leaves. With 0 the smooth's hyperparameters stay fixed.
Prior make_prior(const Basis& basis, const MatrixView& columns, const Sample& sample,
                 double reference_variance);

}  // namespace modelrobust::gp
