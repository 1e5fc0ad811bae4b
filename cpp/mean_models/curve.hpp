#pragma once

#include "support/simd.hpp"

namespace modelrobust {

// Rows of two column-major tables with one stride. `count` is a multiple of kLanes.
struct CurveBlock {
  static constexpr Index kLanes = simd::kLanes<double>;

  double* get_output(Index column) const { return outputs + column * stride; }

  const double* inputs;
  double* outputs;  // the derivative by each slot, and then the value
  Index stride;
  Index count;
};

// A function of some inputs that is nonlinear in its parameters, which it reads from slots.
class Curve {
 public:
  virtual ~Curve() = default;

  virtual Index count_slots() const = 0;
  // Whether the value is an affine function of this slot, given the others.
  virtual bool is_linear(Index slot) const = 0;
  // Converts a column of the data, in place, to the input that `evaluate` reads.
  virtual void transform_input(VectorRef) const {}
  virtual void evaluate(const double* slots, const CurveBlock& block) const = 0;
};

}  // namespace modelrobust
