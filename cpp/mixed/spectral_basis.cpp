#include "mixed/spectral_basis.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "smoothers/gp/basis.hpp"

namespace modelrobust::mixed {
namespace {

constexpr struct {
  double margin = 0.25;               // of the cosines' domain beyond the data, in ranges
  Index max_cell_count = 40'000'000;  // rows times features
  Index min_feature_count = 48;
  Index max_feature_count = 320;
  Index min_frequency_count = 6;
  Index max_frequency_count = 32;  // of each of several variables
  Index max_interaction_order = 3;
} kBasisOptions;

constexpr double kBaseFrequency = std::numbers::pi / (1 + 2 * kBasisOptions.margin);

}  // namespace

Vector SpectralBasis::Axis::scale(const VectorView& values) const {
  Vector transformed = values;
  gp::apply_log_transform(log_floor, transformed);
  return (transformed.array() - lower) * (upper > lower ? 1 / (upper - lower) : 0);
}

SpectralBasis::SpectralBasis(const Spec& spec, const TrainingData& training,
                             const Vector& log_floors)
    : spec_(&spec) {
  const Index n = training.size(), d = variable_count();
  const Index budget = std::clamp(kBasisOptions.max_cell_count / n, kBasisOptions.min_feature_count,
                                  kBasisOptions.max_feature_count) /
                       2;
  const Index curve_size = std::max(
      kBasisOptions.min_frequency_count,
      std::min(n / 2, d == 1 ? budget : std::min(budget / d, kBasisOptions.max_frequency_count)));
  Indices max_frequencies;
  for (Index k = 0; k < d; ++k) {
    Axis& axis = axes_.emplace_back();
    axis.log_floor = log_floors[spec.smooth_columns[k]];
    Vector sorted = axis.scale(training.columns().col(spec.smooth_columns[k]));
    std::sort(sorted.begin(), sorted.end());
    axis.lower = sorted[0];
    axis.upper = sorted[n - 1];
    const Index step_count = (sorted.tail(n - 1).array() > sorted.head(n - 1).array()).count();
    if (step_count > 0)
      axis.warp = gp::RankWarp::fit((sorted.array() - axis.lower) / (axis.upper - axis.lower));
    max_frequencies.push_back(std::min(curve_size, 2 * step_count));
    for (Index q = 1; q <= max_frequencies[k]; ++q) features_.push_back({{k}, {q}});
  }
  add_interactions(max_frequencies, std::min(budget, n));

  const Indices& factors = spec.process.factor_columns;
  for (Index factor = 0; factor < length(factors); ++factor) {
    const auto level_count = Index(training.scaling().upper[factors[factor]]) + 1;
    const Index count = std::min(budget / (level_count * d * length(factors)),
                                 2 * kBasisOptions.min_frequency_count);
    for (Index k = 0; k < d; ++k) {
      for (Index q = 1; q <= std::min(count, max_frequencies[k]); ++q) {
        for (Index level = 0; level < level_count; ++level) {
          features_.push_back({{k}, {q}, factor, level});
        }
      }
    }
  }
}

// All the products of one total frequency are added or none, so that no variable is favoured.
void SpectralBasis::add_interactions(const Indices& max_frequencies, Index budget) {
  const Index limit = size() + budget;
  Feature feature;
  const auto extend = [&](const auto& self, Index first_variable, Index remaining) -> void {
    if (remaining == 0 && length(feature.variables) > 1) features_.push_back(feature);
    if (length(feature.variables) == kBasisOptions.max_interaction_order) return;
    for (Index k = first_variable; k < variable_count() && size() <= limit; ++k) {
      for (Index q = 1; q <= std::min(remaining, max_frequencies[k]); ++q) {
        feature.variables.push_back(k);
        feature.frequencies.push_back(q);
        self(self, k + 1, remaining - q);
        feature.variables.pop_back();
        feature.frequencies.pop_back();
      }
    }
  };
  for (Index total = 2, previous_size = -1; size() > previous_size; ++total) {
    previous_size = size();
    extend(extend, 0, total);
    if (size() > limit) features_.resize(previous_size);
  }
}

bool SpectralBasis::is_length_scale(Index index) const {
  const Index d = variable_count();
  return index >= d && index <= 3 * d && index != 2 * d;
}

Vector SpectralBasis::get_length_scales(const Vector& hyperparameters) const {
  return hyperparameters.segment(variable_count(), variable_count()).array().exp();
}

Matrix SpectralBasis::compute_features(const MatrixView& columns) const {
  Matrix values = Matrix::Ones(columns.rows(), size());
  for (Index k = 0; k < length(axes_); ++k) {
    Index max_frequency = 1;
    for (const Feature& feature : features_) {
      for (Index m = 0; m < length(feature.variables); ++m) {
        if (feature.variables[m] == k)
          max_frequency = std::max(max_frequency, feature.frequencies[m]);
      }
    }
    const Vector position = axes_[k].scale(columns.col(spec_->smooth_columns[k]));
    Matrix cosines = Matrix::Ones(columns.rows(), max_frequency + 1);
    axes_[k].warp.apply(position, cosines.col(1));
    for (Index i = 0; i < columns.rows(); ++i) {
      const double margin = kBasisOptions.margin;
      const double beyond =
          std::clamp(position[i] - std::clamp(position[i], 0.0, 1.0), -margin, margin);
      cosines(i, 1) = std::cos(kBaseFrequency * (cosines(i, 1) + beyond + margin));
    }
    for (Index q = 2; q <= max_frequency; ++q) {
      cosines.col(q) = 2 * cosines.col(1).cwiseProduct(cosines.col(q - 1)) - cosines.col(q - 2);
    }
    for (Index j = 0; j < size(); ++j) {
      const Feature& feature = features_[j];
      for (Index m = 0; m < length(feature.variables); ++m) {
        if (feature.variables[m] == k)
          values.col(j).array() *= cosines.col(feature.frequencies[m]).array();
      }
    }
  }
  for (Index j = 0; j < size(); ++j) {
    if (features_[j].factor == kNoFactor) continue;
    const auto codes = columns.col(spec_->process.factor_columns[features_[j].factor]).array();
    values.col(j).array() *= (codes == double(features_[j].level)).cast<double>();
  }
  return values;
}

// For m variables the spectrum is variance prod(l_k) (1 + sum (l_k omega_k)^2 / 5)^-(5 + m) / 2.
Vector SpectralBasis::compute_log_variances(const Vector& hyperparameters, Matrix* jacobian) const {
  const Index d = variable_count();
  const Vector values = hyperparameters.array().exp();
  Vector logs(size());
  if (jacobian != nullptr) jacobian->setZero(hyperparameters.size(), size());
  for (Index j = 0; j < size(); ++j) {
    const auto& [variables, frequencies, factor, level] = features_[j];
    const Index order = length(variables);
    const bool is_curve = order == 1 && factor == kNoFactor;
    const Index variance_index = is_curve ? variables[0] : order > 1 ? 2 * d : 3 * d + 1 + factor;
    const Index first_length = is_curve ? d : 2 * d + 1;
    const auto compute_term = [&](Index m) {
      return square(values[first_length + variables[m]] * kBaseFrequency * double(frequencies[m])) /
             5;
    };
    const double power = 0.5 * double(5 + order);
    double sum = 1;
    for (Index m = 0; m < order; ++m) sum += compute_term(m);
    logs[j] = hyperparameters[variance_index] - power * std::log(sum);
    for (const Index k : variables) logs[j] += hyperparameters[first_length + k];
    if (jacobian == nullptr) continue;
    (*jacobian)(variance_index, j) = 1;
    for (Index m = 0; m < order; ++m) {
      (*jacobian)(first_length + variables[m], j) = 1 - 2 * power * compute_term(m) / sum;
    }
  }
  return logs;
}

void SpectralBasis::transfer(gp::Archive& archive) {
  archive(axes_, features_);
  gp::require_valid_state(length(axes_) == variable_count() || (axes_.empty() && size() == 0));
  for (const Axis& axis : axes_) {
    const gp::RankWarp& warp = axis.warp;
    gp::require_valid_state(warp.heights.size() == warp.knots.size() &&
                            warp.slopes.size() == warp.knots.size());
  }
  const auto are_below = [](const Indices& values, Index limit) {
    return std::ranges::all_of(values, [&](Index value) { return value >= 0 && value < limit; });
  };
  for (const auto& [variables, frequencies, factor, level] : features_) {
    gp::require_valid_state(!variables.empty() && variables.size() == frequencies.size() &&
                            are_below(variables, variable_count()) &&
                            are_below(frequencies, kBasisOptions.max_feature_count) &&
                            factor >= kNoFactor && factor < length(spec_->process.factor_columns));
  }
}

}  // namespace modelrobust::mixed
