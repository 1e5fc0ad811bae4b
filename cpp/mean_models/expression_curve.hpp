#pragma once

#include <string>

#include "mean_models/curve.hpp"

namespace modelrobust {

// One step of a straight-line program. The operation is "constant", "input" or "slot" (number
// `left`), or the name of a NumPy function of the results of the earlier steps `left` and `right`.
struct Instruction {
  std::string operation;
  Index left = 0;
  Index right = 0;
  double constant = 0;
};

// The result of a program's last step, differentiated in reverse mode.
class ExpressionCurve final : public Curve {
 public:
  // Throws std::invalid_argument for an unknown operation, or an operand that is out of range.
  ExpressionCurve(const std::vector<Instruction>& program, Index input_count, Index slot_count);

  Index count_slots() const override { return length(is_linear_); }
  bool is_linear(Index slot) const override { return is_linear_[slot]; }
  void evaluate(const double* slots, const CurveBlock& block) const override;

  // The arrays of one step, for a block of rows.
  struct Operands {
    const double* left;
    const double* right;
    double* result;
    const double* adjoint;
    double* left_adjoint;  // null unless that operand depends on a slot
    double* right_adjoint;
    Index count;
  };
  struct Operation {
    const char* name;
    void (*forward)(const Operands&);
    void (*backward)(const Operands&);  // null if the derivative is 0
  };

 private:
  enum class Source { kConstant, kInput, kSlot, kOperation };
  struct Step {
    Source source;
    const Operation* operation;
    Index left, right;
    double constant;
    bool has_derivative;
  };

  bool check_linearity(Index slot) const;

  std::vector<Step> steps_;
  std::vector<bool> is_linear_;
};

}  // namespace modelrobust
