#pragma once

#include "selection/gp_solver.hpp"
#include "smoothers/gp/prior.hpp"

namespace modelrobust::gp {

// Fits a process in which inducing points stand for the joint term, so that the cost is linear in
// the sites. It refers to its arguments, and keeps the solution's noise variance current.
class LowRankSolver {
 public:
  LowRankSolver(Task& task, Solution& solution, Index max_inducing);

  // Brings the normal equations to the current weights of the first `count` sites.
  void include_sites(Index count);
  // Searches the variances on those sites; the length scales stay.
  void search(const Prior& prior);
  // After that: whether the evidence asks for the joint term. If not, it is made negligible.
  bool test_joint_term(Prior prior);
  // The log Bayes factor for the smooth; infinite where that is beyond doubt, or there is none.
  double test_smooth(Prior prior);
  // Sets the process's coefficients, and its values at every site.
  void solve();
  // Reweighs every site by its residual, unless too few weights would change to matter.
  bool reweight();
  // Solves, and reweighs the included sites alone.
  void reweight_included_sites();

 private:
  FeatureMap choose_features(Index max_inducing);
  Vector compute_precisions() const;
  void solve_coefficients();
  SitePredictions make_predictions(Vector site_values) const;
  // Returns minus the log evidence.
  double find_mode(Prior prior, Vector& hyperparameters);
  double get_noise_factor(const Vector& hyperparameters) const;

  Task& task_;
  Solution& solution_;
  Process& process_;
  FeatureMap features_;
  Vector initial_;  // hyperparameters, whose noise the equations' precisions keep
  NormalEquations equations_;
  Index included_count_ = 0;
  double score_ = 0;
  Vector traces_;  // at the last mode: each variance's degrees of freedom
};

}  // namespace modelrobust::gp
