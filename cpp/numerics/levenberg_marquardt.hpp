#pragma once

#include "support/types.hpp"

namespace modelrobust {

// The linearisation of cost = sum w r^2, with J the derivative of the fitted values.
struct NormalEquations {
  Matrix products;  // J'WJ
  Vector gradient;  // J'Wr
  double cost = 0;
  double max_reference_cost = kInfinity;  // the tolerance ignores what outliers add beyond this
};

class LeastSquaresProblem {
 public:
  virtual ~LeastSquaresProblem() = default;

  // The cost at `point`. It may first move the projected coordinates to their optimum.
  virtual double evaluate(Vector& point) = 0;
  // At the last point evaluated. It may first update the weights, which makes the solver an IRLS.
  virtual void linearize(NormalEquations& equations) = 0;
  // Projected coordinates are not damped (Kaufman's variable projection).
  virtual bool is_projected(Index coordinate) const = 0;
};

// Minimises a sum of squares in a box. A coordinate with equal bounds is fixed.
class LevenbergMarquardt {
 public:
  struct Options {
    // It converges once a Gauss-Newton step would gain at most tolerance * cost.
    double tolerance = 1e-12;
    double slow_tolerance = 0;  // if larger, it applies to a search that has taken many steps
    double rounding = 0;        // the rounding error of a residual
    int max_steps = 200;
    double initial_damping = 1e-3;  // relative to the diagonal of J'WJ
    // It gives up once the cost is unlikely to fall below this.
    double target_cost = kInfinity;
    // Whether to correct J'WJ for the residuals' curvature near the optimum. Weights must be fixed.
    bool uses_secant = false;
  };
  struct Summary {
    double cost = kInfinity;  // infinite if the problem is undefined at the start
    bool converged = false;
  };

  // It refers to the bounds.
  LevenbergMarquardt(const Vector& lower, const Vector& upper);

  // `point` holds the start, and then the result.
  Summary minimize(LeastSquaresProblem& problem, Vector& point, const Options& options);
  // The diagonal of (J'WJ)^-1 over the coordinates that are not fixed: infinite for a coordinate
  // that the others span to rounding, and 0 for a fixed one.
  Vector compute_variances(const Matrix& products);

 private:
  // Factors products + diag(shifts_) as L D L', without the coordinates whose shift is infinite.
  // A positive kSize is the number of coordinates, so that the loops are unrolled.
  template <Index kSize>
  void factorize(const Matrix& products);
  // Writes step_, and returns the predicted gain.
  template <Index kSize>
  double solve(const Vector& point, double damping);
  double compute_step(const Vector& point, double damping) {
    return point.size() == 4 ? solve<4>(point, damping) : solve<0>(point, damping);
  }
  // The BFGS update of trial_equations_ along the step from `point` to trial_.
  void apply_secant(const Vector& point);

  const Vector& lower_;
  const Vector& upper_;
  NormalEquations equations_;
  NormalEquations trial_equations_;
  Matrix factor_;  // L' above the diagonal, 1 / D on it, and L D below it
  Vector scales_;  // the largest diagonal of J'WJ so far, as in MINPACK; 0 if projected
  Vector shifts_;
  Vector step_;
  Vector trial_;
};

}  // namespace modelrobust
