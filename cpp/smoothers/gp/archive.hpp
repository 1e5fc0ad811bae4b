#pragma once

#include <cmath>
#include <span>
#include <stdexcept>

#include "support/types.hpp"

namespace modelrobust::gp {

inline void require_valid_state(bool is_valid) {
  if (!is_valid) throw std::invalid_argument("the Gaussian process's stored state is not valid");
}

// Writes objects to a flat list of numbers, or reads them back. An object's `transfer` method lists
// its fields once for both directions; their order is part of the file format.
class Archive {
 public:
  Archive() = default;
  explicit Archive(std::span<const double> source) : source_(source), is_reading_(true) {}

  Vector get_values() const { return Eigen::Map<const Vector>(target_.data(), length(target_)); }

  template <class... Fields>
  void operator()(Fields&... fields) {
    (transfer(fields), ...);
  }

 private:
  void transfer(double& value) {
    if (!is_reading_) return target_.push_back(value);
    require_valid_state(!source_.empty() && std::isfinite(source_.front()));
    value = source_.front();
    source_ = source_.subspan(1);
  }
  void transfer(Index& integer) {
    auto value = double(integer);
    transfer(value);
    require_valid_state(std::abs(value) < 1e15);
    integer = Index(value);
  }
  template <class Field>
  void transfer(Field& field) {
    if constexpr (requires { field.transfer(*this); }) {
      field.transfer(*this);
    } else {
      Index size = length(field);
      transfer(size);
      require_valid_state(!is_reading_ || (size >= 0 && size <= length(source_)));
      field.resize(size);
      for (auto& element : field) transfer(element);
    }
  }

  std::span<const double> source_;
  std::vector<double> target_;
  bool is_reading_ = false;
};

}  // namespace modelrobust::gp
