#pragma once

#include "selection/gp_solver.hpp"
#include "solvers/training_data.hpp"

// What the Gaussian process's fitter and its stored fit share.
namespace modelrobust {

gp::Structure make_structure(const Spec& spec);

// The smoother state: y = P offset_coefficients + scale * process.
struct GpState {
  gp::Process process;
  Vector offset_coefficients{};
  double scale = 1;
  double outlier_limit = 0;  // 0 for none
  Index has_mixture = 0;
  double omitted_variance = 0;  // see gp::Solution

  void transfer(gp::Archive& archive) {
    archive(process, offset_coefficients, scale, outlier_limit, has_mixture, omitted_variance);
  }
  // The trend's coefficients on the centred terms, in the units of y.
  Matrix get_trend_loadings() const { return scale * process.basis.term_loadings(); }
  // Whether the model's coefficients differ from the trend's: see SmoothedTermFit.
  bool is_projected() const;
};

// The parameters as users see them: variances in the units of y, before the mixing, and vectors
// with an entry for each column.
NamedValues export_parameters(const GpState& state, double mixing);
gp::Solution import_parameters(const NamedValues& parameters, const gp::Task& task, double mixing);

// The terms that are functions of the smoothing variables alone cannot be told from the smooth.
// They are reported as the weighted least-squares fit to what the other terms leave.
class SmoothedTermFit {
 public:
  // `aliased` terms are left out. It refers to its arguments.
  SmoothedTermFit(const Spec& spec, const TrainingData& training, const std::vector<bool>& aliased);

  const Indices& term_indices() const { return term_indices_; }
  const ModelMatrix& model() const { return model_; }

 private:
  Indices term_indices_;
  Terms terms_;
  ModelMatrix model_;
};

}  // namespace modelrobust
