#pragma once

#include "support/parallel.hpp"

namespace modelrobust {

// Anderson acceleration of x <- image(x) = x + step(x). With the step modelled as linear in x from
// the last iterates, it is shortest at image - correction. The caller adds the safeguards.
class AndersonAccelerator {
 public:
  // `memory`, 1 or 2, is the number of differences between iterates that it uses.
  explicit AndersonAccelerator(int memory) : steps_(memory + 1), images_(memory + 1) {}

  void reset() { count_ = 0; }
  // The iterates recorded since the last reset.
  Index get_count() const { return count_; }
  const Vector& get_last_step() const { return steps_[0]; }

  // Both are Eigen expressions.
  template <class Step, class Image>
  void record(const Step& step, const Image& image) {
    assign(rotate_history(steps_, step.size()), step);
    assign(rotate_history(images_, step.size()), image);
    ++count_;
  }

  // Least squares for the last step in the differences of steps; 0 for a dependent difference.
  Eigen::Vector2d solve_coefficients() const;
  // An expression that is valid until the next call of record.
  auto get_correction(const Eigen::Vector2d& coefficients) const {
    return coefficients[0] * (get_entry(images_, 0) - get_entry(images_, 1)) +
           coefficients[1] * (get_entry(images_, 1) - get_entry(images_, 2));
  }

 private:
  using History = std::vector<Vector>;  // the latest first

  static Vector& rotate_history(History& history, Index size);
  // Beyond the history it repeats the oldest entry, so that those differences are 0.
  const Vector& get_entry(const History& history, Index age) const {
    return history[std::min(age, std::min(count_, length(history)) - 1)];
  }

  Index count_ = 0;
  History steps_;
  History images_;
};

}  // namespace modelrobust
