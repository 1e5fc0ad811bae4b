#include "mean_models/expression_curve.hpp"

#include <algorithm>
#include <cmath>
#include <stdexcept>

namespace modelrobust {
namespace {

using Operands = ExpressionCurve::Operands;
using Operation = ExpressionCurve::Operation;

constexpr Index kExpressionBlockRows = 64;

// 0 times anything is 0, so that a limit such as 1 / (1 + b / x) at x = 0 has a derivative.
double multiply_absorbing(double a, double b) { return (b == 0 ? 0 : a) * (a == 0 ? 0 : b); }

template <auto kFunction>
void run_forward(const Operands& operands) {
  const Operands at = operands;  // a copy, which the stores cannot alias
  for (Index i = 0; i < at.count; ++i) at.result[i] = kFunction(at.left[i], at.right[i]);
}

template <auto kPartial>
void add_adjoint(const Operands at, double* out) {
  if (out == nullptr) return;
  for (Index i = 0; i < at.count; ++i) {
    out[i] += multiply_absorbing(at.adjoint[i], kPartial(at.left[i], at.right[i], at.result[i]));
  }
}

template <auto kByLeft, auto kByRight>
void run_backward(const Operands& at) {
  add_adjoint<kByLeft>(at, at.left_adjoint);
  add_adjoint<kByRight>(at, at.right_adjoint);
}

using Packet = Eigen::Array<double, CurveBlock::kLanes, 1>;

Eigen::Map<const Packet> read_packet(const double* values) {
  return Eigen::Map<const Packet>(values);
}

// Whether exp(b log a), which is vectorised, can stand for pow(a, b).
bool is_normal(const Packet& base) {
  return base.minCoeff<Eigen::PropagateNaN>() > 1e-300 && base.sum() < 1e300;
}

void compute_power(const Operands& at) {
  for (Index i = 0; i < at.count; i += CurveBlock::kLanes) {
    const Packet base = read_packet(at.left + i), exponent = read_packet(at.right + i);
    Eigen::Map<Packet> result(at.result + i);
    if (is_normal(base)) {
      result = (exponent * base.log()).exp();
    } else {
      for (Index k = 0; k < base.size(); ++k) result[k] = std::pow(base[k], exponent[k]);
    }
  }
}

void differentiate_power(const Operands& at) {
  for (Index i = 0; i < at.count; i += CurveBlock::kLanes) {
    const Packet base = read_packet(at.left + i), exponent = read_packet(at.right + i);
    const Packet result = read_packet(at.result + i);
    Packet by_base = exponent * result / base;
    for (Index k = 0; at.left_adjoint != nullptr && k < base.size(); ++k) {
      if (base[k] == 0)
        by_base[k] = multiply_absorbing(exponent[k], std::pow(0.0, exponent[k] - 1));
      at.left_adjoint[i + k] += multiply_absorbing(at.adjoint[i + k], by_base[k]);
    }
    if (at.right_adjoint == nullptr) continue;
    const Packet logarithm = base.log();
    for (Index k = 0; k < base.size(); ++k) {
      at.right_adjoint[i + k] +=
          multiply_absorbing(at.adjoint[i + k], multiply_absorbing(result[k], logarithm[k]));
    }
  }
}

// A function f of a and b, and its derivatives by each.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define VALUE(f) \
  run_forward<[]([[maybe_unused]] double a, [[maybe_unused]] double b) -> double { return (f); }>
#define PARTIAL(d)                                                                                \
  []([[maybe_unused]] double a, [[maybe_unused]] double b, [[maybe_unused]] double f) -> double { \
    return (d);                                                                                   \
  }
#define BINARY(name, f, by_a, by_b) \
  Operation { name, VALUE(f), run_backward<PARTIAL(by_a), PARTIAL(by_b)> }
#define UNARY(name, f, by_a)                                                                    \
  Operation {                                                                                   \
    name, VALUE(f), [](const Operands& at) { add_adjoint<PARTIAL(by_a)>(at, at.left_adjoint); } \
  }
#define STEPWISE(name, f) \
  Operation { name, VALUE(f), nullptr }
// NOLINTEND(bugprone-macro-parentheses)

constexpr Operation kOperations[] = {
    BINARY("add", a + b, 1, 1),
    BINARY("subtract", a - b, 1, -1),
    BINARY("multiply", a* b, b, a),
    BINARY("divide", a / b, 1 / b, -f / b),
    Operation{"power", compute_power, differentiate_power},
    BINARY("remainder", a - b * std::floor(a / b), 1, -std::floor(a / b)),
    BINARY("maximum", a >= b || std::isnan(a) ? a : b, a >= b, a < b),
    BINARY("minimum", a <= b || std::isnan(a) ? a : b, a <= b, a > b),
    UNARY("positive", a, 1),
    UNARY("negative", -a, -1),
    UNARY("absolute", std::abs(a), std::copysign(1.0, a)),
    UNARY("square", a* a, 2 * a),
    UNARY("sqrt", std::sqrt(a), 0.5 / f),
    UNARY("cbrt", std::cbrt(a), 1 / (3 * f * f)),
    UNARY("exp", std::exp(a), f),
    UNARY("expm1", std::expm1(a), std::exp(a)),
    UNARY("log", std::log(a), 1 / a),
    UNARY("log10", std::log10(a), std::numbers::log10e / a),
    UNARY("log2", std::log2(a), std::numbers::log2e / a),
    UNARY("log1p", std::log1p(a), 1 / (1 + a)),
    UNARY("sin", std::sin(a), std::cos(a)),
    UNARY("cos", std::cos(a), -std::sin(a)),
    UNARY("tan", std::tan(a), 1 + f * f),
    UNARY("arcsin", std::asin(a), 1 / std::sqrt(1 - a * a)),
    UNARY("arccos", std::acos(a), -1 / std::sqrt(1 - a * a)),
    UNARY("arctan", std::atan(a), 1 / (1 + a * a)),
    UNARY("sinh", std::sinh(a), std::cosh(a)),
    UNARY("cosh", std::cosh(a), std::sinh(a)),
    UNARY("tanh", std::tanh(a), 1 / square(std::cosh(a))),
    STEPWISE("floor_divide", std::floor(a / b)),
    STEPWISE("floor", std::floor(a)),
    STEPWISE("ceil", std::ceil(a)),
    STEPWISE("sign", std::abs(a) > 0 ? std::copysign(1.0, a) : a),
    STEPWISE("less", a < b),
    STEPWISE("less_equal", a <= b),
    STEPWISE("greater", a > b),
    STEPWISE("greater_equal", a >= b),
    STEPWISE("equal", a == b),
    STEPWISE("not_equal", a != b),
    STEPWISE("logical_and", a != 0 && b != 0),
    STEPWISE("logical_or", a != 0 || b != 0),
};

#undef VALUE
#undef PARTIAL
#undef BINARY
#undef UNARY
#undef STEPWISE

}  // namespace

ExpressionCurve::ExpressionCurve(const std::vector<Instruction>& program, Index input_count,
                                 Index slot_count) {
  bool is_valid = !program.empty();
  for (const auto& [name, left, right, constant] : program) {
    Step step{Source::kConstant, nullptr, left, right, constant, false};
    if (name == "input" || name == "slot") {
      step.has_derivative = name == "slot";
      step.source = step.has_derivative ? Source::kSlot : Source::kInput;
      is_valid = left >= 0 && left < (step.has_derivative ? slot_count : input_count);
    } else if (name != "constant") {
      step.source = Source::kOperation;
      step.operation = std::ranges::find(kOperations, name, &Operation::name);
      is_valid = step.operation != std::end(kOperations) && std::min(left, right) >= 0 &&
                 std::max(left, right) < length(steps_);
      step.has_derivative = is_valid && step.operation->backward != nullptr &&
                            (steps_[left].has_derivative || steps_[right].has_derivative);
    }
    if (!is_valid) break;
    steps_.push_back(step);
  }
  if (!is_valid) throw std::invalid_argument("the compiled expression is not valid");
  for (Index slot = 0; slot < slot_count; ++slot) is_linear_.push_back(check_linearity(slot));
}

bool ExpressionCurve::check_linearity(Index slot) const {
  std::vector<int> degrees;  // of each step in the slot, with 2 for anything nonlinear
  for (const Step& step : steps_) {
    if (step.source != Source::kOperation) {
      degrees.push_back(int(step.source == Source::kSlot && step.left == slot));
      continue;
    }
    const std::string_view name = step.operation->name;
    const int left = degrees[step.left], right = degrees[step.right];
    const bool keeps_degree = name == "add" || name == "subtract" || name == "negative" ||
                              name == "positive" || (name == "divide" && right == 0);
    const int degree =
        name == "multiply" ? left + right : std::max(left, right) * (keeps_degree ? 1 : 2);
    degrees.push_back(std::min(degree, 2));
  }
  return degrees.back() < 2;
}

void ExpressionCurve::evaluate(const double* slots, const CurveBlock& block) const {
  const Index step_count = length(steps_);
  thread_local std::vector<double> storage;
  storage.resize(std::max<std::size_t>(storage.size(), 2 * step_count * kExpressionBlockRows));
  double* const scratch = storage.data();
  for (Index first = 0; first < block.count; first += kExpressionBlockRows) {
    const Index count = std::min(kExpressionBlockRows, block.count - first);
    const auto get_result = [&](Index step) { return scratch + step * count; };
    const auto get_adjoint = [&](Index step) {
      return steps_[step].has_derivative ? get_result(step_count + step) : nullptr;
    };
    const auto get_operands = [&](Index s) {
      const Step& step = steps_[s];
      return Operands{
          get_result(step.left),  get_result(step.right),  get_result(s), get_adjoint(s),
          get_adjoint(step.left), get_adjoint(step.right), count};
    };
    for (Index s = 0; s < step_count; ++s) {
      const Step& step = steps_[s];
      if (step.source == Source::kOperation) {
        step.operation->forward(get_operands(s));
      } else if (step.source == Source::kInput) {
        std::copy_n(block.inputs + step.left * block.stride + first, count, get_result(s));
      } else {
        const double value = step.source == Source::kSlot ? slots[step.left] : step.constant;
        std::fill_n(get_result(s), count, value);
      }
    }
    std::copy_n(get_result(step_count - 1), count, block.get_output(count_slots()) + first);

    for (Index slot = 0; slot < count_slots(); ++slot) {
      std::fill_n(block.get_output(slot) + first, count, 0.0);
    }
    std::fill_n(get_result(step_count), (step_count - 1) * count, 0.0);
    std::fill_n(get_result(2 * step_count - 1), count, 1.0);
    for (Index s = step_count - 1; s >= 0; --s) {
      const Step& step = steps_[s];
      if (step.source == Source::kSlot) {
        double* out = block.get_output(step.left) + first;
        std::transform(out, out + count, get_adjoint(s), out, std::plus());
      } else if (step.has_derivative) {
        step.operation->backward(get_operands(s));
      }
    }
  }
}

}  // namespace modelrobust
