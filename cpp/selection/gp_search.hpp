#pragma once

#include "selection/gp_task.hpp"
#include "smoothers/gp/prior.hpp"

namespace modelrobust::gp {

// A covariance, with the sample and the robust weights on which it was chosen.
struct Candidate {
  Basis basis;
  Sample sample;
  Vector hyperparameters;
  OutlierRule rule{};
  double score = kInfinity;  // minus the log evidence
  LbfgsMinimizer minimizer{};
  Vector left_out_means{};
};

struct Schedule {
  Index round_count;       // of reweighting
  Index evaluation_count;  // in each
};

// Shortens the trial's length scales repeatedly. The candidate adopts each trial that lowers the
// best value of the likelihood by more than `margin`.
void try_shorter_lengths(Candidate& candidate, Likelihood& likelihood, Vector trial, int step_count,
                         double best_value, double margin);

// Alternates the hyperparameters' search with the robust weights, and sets the score.
void refine_candidate(Candidate& candidate, Likelihood& likelihood, const Prior& prior,
                      bool is_robust, Schedule schedule);

// For a smooth, given how much more log evidence there is with it than without.
double compute_log_odds(double log_bayes_factor, Index row_count, const Basis& basis);
double compute_mixing(double log_odds);  // from 0 to 1

// Maximises the exact marginal likelihood of ever more sites, with a smooth and without. It refers
// to the task.
class Search {
 public:
  // Searches the first sample, and chooses the columns' transforms on it.
  explicit Search(const Task& task);
  // Goes on with up to that many sites. `is_brief` suits a search that will go on again.
  void grow(Index size, bool is_brief = false);

  const Candidate& trend() const { return state_.trend; }
  const Candidate& smooth() const { return state_.smooth; }
  double get_log_bayes_factor() const;  // for the smooth
  Prior make_candidate_prior(const Candidate& candidate) const;

 private:
  struct State {
    Candidate trend;
    Candidate smooth;
    double reference_variance;
  };
  // The rows that the smooth starts without: gross errors, none, or all that the trend rejects.
  enum class Start : std::uint8_t { kWithoutGross, kWithAll, kWithoutRejected };
  State fit_first_sample(const Vector& log_floors, Start start_kind = Start::kWithoutGross) const;
  void adopt_if_better(State other, double bonus);
  Vector flip_transforms() const;
  void refine(Candidate& candidate, Schedule schedule, bool has_new_sites);
  void refine_both(Schedule schedule);
  // Returns false if it drops the mixture, after which the search must go on.
  bool validate_mixture();

  const Task& task_;
  State state_;
  bool has_peak_ = false;
};

}  // namespace modelrobust::gp
