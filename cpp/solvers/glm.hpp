#pragma once

#include "solvers/fisher_scoring.hpp"
#include "solvers/regression.hpp"

// A family's fit of a model alone. Each leaves the scoring at that fit.
namespace modelrobust {

struct NonlinearSpec;

struct GlmOptions {
  double tolerance;
  bool rejects_gross_errors = false;
};

struct Glm {
  Regression model;        // its coefficients, aliased terms, statuses and convergence
  bool separated = false;  // the likelihood has no finite maximum, so it has pseudo-observations
};

// link(mean) = model * coefficients
Glm fit_linear_glm(const ModelMatrix& model, FisherScoring& scoring, const GlmOptions& options);

// mean = the curve. Throws FitFailure as fit_nonlinear_regression does.
Glm fit_nonlinear_glm(const NonlinearSpec& spec, const MatrixView& columns, FisherScoring& scoring,
                      const GlmOptions& options);

}  // namespace modelrobust
