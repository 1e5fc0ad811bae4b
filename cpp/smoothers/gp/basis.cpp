#include "smoothers/gp/basis.hpp"

#include <algorithm>
#include <numbers>

#include "smoothers/gp/options.hpp"
#include "support/parallel.hpp"
#include "support/simd.hpp"

namespace modelrobust::gp {
namespace {

Index count_distinct(const Vector& sorted) {
  return 1 +
         (sorted.tail(sorted.size() - 1).array() > sorted.head(sorted.size() - 1).array()).count();
}

Index count_indicators(const Structure& structure) {
  Index sum = 0;
  for (const Index count : structure.level_counts) sum += std::max<Index>(count - 1, 0);
  return sum;
}

using AmplitudeTable = Eigen::Array<double, kBasisOptions.max_cosines, 1>;

const AmplitudeTable& get_cosine_amplitudes() {
  static const AmplitudeTable amplitudes = []() -> AmplitudeTable {
    const auto frequencies = AmplitudeTable::LinSpaced(1, double(kBasisOptions.max_cosines));
    const AmplitudeTable spectrum =
        (frequencies.square() + square(kBasisOptions.corner_frequency)).cube().inverse();
    return (2 * spectrum / spectrum.sum()).sqrt();
  }();
  return amplitudes;
}

}  // namespace

void apply_log_transform(double floor, VectorRef values) {
  if (floor == 0) return;
  values = values.array().max(floor).log() + (values.array() / floor - 1).min(0.0);
}

double get_cosine_amplitude(Index frequency) { return get_cosine_amplitudes()[frequency - 1]; }

void fill_cosines(const VectorView& ranks, MatrixRef cosines) {
  // Both recurrences run on a strip of rows that fits in the registers.
  constexpr Index kStripSize = Index{4} * simd::kLanes<double>;
  using Strip = Eigen::Array<double, kStripSize, 1>;
  const double* amplitudes = get_cosine_amplitudes().data();
  for (Index first = 0; cosines.cols() > 0 && first < ranks.size(); first += kStripSize) {
    const Index count = std::min(kStripSize, ranks.size() - first);
    Strip angle = Strip::Zero();
    angle.head(count) = ranks.segment(first, count);
    angle = std::numbers::pi * kBasisOptions.cosine_span * (angle - 0.5);
    // cos(pi/2 + angle) = -sin(angle), by its series: Eigen has no vector cosine for doubles.
    const Strip squared = angle.square();
    Strip current = Strip::Ones(), previous = current;
    simd::unroll<9>([&](auto i) {
      constexpr int kPower = 18 - 2 * i;
      current = 1 - current * (squared * (1.0 / (kPower * (kPower + 1))));
    });
    current *= -angle;
    const Strip twice_first = 2 * current;
    for (Index q = 0; q < cosines.cols(); ++q) {
      if (count == kStripSize) {
        cosines.col(q).segment<kStripSize>(first) = amplitudes[q] * current;
      } else {
        cosines.col(q).tail(count) = Strip(amplitudes[q] * current).head(count);
      }
      const Strip next = twice_first * current - previous;
      previous = current;
      current = next;
    }
  }
}

Basis::Basis(const Structure& structure, const MatrixView& sample, const Centring& centring,
             Vector log_floors, const Matrix& term_root, double rank_fraction)
    : structure_(&structure),
      log_floors_(std::move(log_floors)),
      lower_(sample.cols()),
      upper_(sample.cols()),
      centring_(centring),
      rank_fraction_(rank_fraction) {
  for (Index column = 0; column < sample.cols(); ++column) {
    const Vector values = transform_column(sample, column);
    lower_[column] = values.minCoeff();
    upper_[column] = centring.unit[column] > 0 ? values.maxCoeff() : lower_[column];
    if (log_floors_[column] == 0 || !structure.shrinks_terms) continue;
    centring_.centre[column] = sum_reproducibly(values) / double(values.size());
    centring_.unit[column] = upper_[column] - lower_[column];
  }
  for (const Index column : structure.numeric_columns) {
    Vector sorted = transform_column(sample, column).array() - lower_[column];
    std::sort(sorted.begin(), sorted.end());
    const double range = upper_[column] - lower_[column];
    warps_.push_back(range > 0 && rank_fraction > 0 ? RankWarp::fit(sorted / range) : RankWarp{});
    cosine_counts_.push_back(
        range > 0 ? std::min(count_distinct(sorted) - 1, kBasisOptions.max_cosines) : 0);
  }
  if (structure.shrinks_terms) {
    scale_shrunk_terms(sample);
  } else {
    term_loadings_ = term_root.reshaped();
    variance_indices_.assign(term_root.cols(), kUnpenalised);
  }
}

// A numeric term gets a standard deviation of 1. A factor gets an indicator for its reference level
// too, so that no level is special.
void Basis::scale_shrunk_terms(const MatrixView& sample) {
  const Terms& terms = structure_->terms;
  const Index p = length(terms), numeric_end = p - count_indicators(*structure_);
  const Matrix values = compute_terms(sample);
  Matrix loadings = Matrix::Zero(p, p + length(structure_->level_counts));
  loadings(0, 0) = 1;
  variance_indices_.assign(loadings.cols(), kUnpenalised);
  for (Index t = 1; t < numeric_end; ++t) {
    const auto column = values.col(t).array();
    const double variance =
        sum_reproducibly((column - sum_reproducibly(column) / double(column.size())).square()) /
        double(column.size());
    const auto raw = sample.col(terms[t][0]).array();
    const bool repeats_linear_term = terms[t] == Indices(2, terms[t][0]) &&
                                     (raw == raw.minCoeff() || raw == raw.maxCoeff()).all();
    // Such a product could be reported neither as the smooth's nor as a term of the model.
    const bool mixes_scales =
        std::ranges::any_of(terms[t], [&](Index k) { return log_floors_[k] > 0; }) &&
        std::ranges::any_of(terms[t], [&](Index k) {
          return std::ranges::count(structure_->numeric_columns, k) == 0;
        });
    const bool is_inactive =
        std::ranges::find_first_of(terms[t], structure_->inactive_columns) != terms[t].end();
    if (variance > 1e-24 && !is_inactive && !repeats_linear_term && !mixes_scales)
      loadings(t, t) = 1 / std::sqrt(variance);
    variance_indices_[t] = t - 1;
  }
  for (Index factor = 0, t = numeric_end; factor < length(structure_->level_counts); ++factor) {
    variance_indices_[p + factor] = numeric_end - 1 + factor;
    for (Index level = 1; level < structure_->level_counts[factor]; ++level, ++t) {
      loadings(t, t) = centring_.unit[terms[t][0]];
      loadings(t, p + factor) = -loadings(t, t);
      variance_indices_[t] = variance_indices_[p + factor];
    }
  }
  term_loadings_ = loadings.reshaped();
}

Layout Basis::get_layout() const {
  const Index numeric_count = length(structure_->numeric_columns);
  const Index term_count = length(structure_->terms) - 1 - count_indicators(*structure_) +
                           length(structure_->level_counts);
  return {numeric_count, numeric_count + length(structure_->factor_columns),
          structure_->shrinks_terms ? term_count : 0};
}

Vector Basis::transform_column(const MatrixView& columns, Index column) const {
  Vector values = columns.col(column);
  apply_log_transform(log_floors_[column], values);
  return values;
}

Matrix Basis::compute_terms(const MatrixView& columns) const {
  if (structure_->nonlinear_model != nullptr)
    return structure_->nonlinear_model->compute_jacobian(columns, structure_->coefficients)
        .to_dense();
  if (!structure_->shrinks_terms)
    return ModelMatrix(columns, structure_->terms, centring_).to_dense();
  Matrix transformed = columns;
  for (const Index k : structure_->numeric_columns) {
    apply_log_transform(log_floors_[k], transformed.col(k));
  }
  Matrix terms = ModelMatrix(transformed, structure_->terms, centring_).to_dense();
  // Far beyond the data nothing supports a parabola, nor a line that the data bend away from.
  bool is_clamped = false;
  for (Index k = 0; k < columns.cols(); ++k) {
    const double margin = kBasisOptions.clamp_margin * (upper_[k] - lower_[k]);
    const double low = lower_[k] - margin, high = upper_[k] + margin;
    auto values = transformed.col(k);
    if (values.minCoeff() >= low && values.maxCoeff() <= high) continue;
    values = values.cwiseMax(low).cwiseMin(high);
    is_clamped = true;
  }
  if (!is_clamped) return terms;
  const Matrix clamped = ModelMatrix(transformed, structure_->terms, centring_).to_dense();
  for (Index t = 0; t < terms.cols(); ++t) {
    const double slope = structure_->terms[t].size() > 1 ? 0 : far_slope_;
    terms.col(t) = slope > 0 ? Vector(clamped.col(t) + slope * (terms.col(t) - clamped.col(t)))
                             : Vector(clamped.col(t));
  }
  return terms;
}

Matrix Basis::compute_trend(const MatrixView& columns) const {
  const Matrix terms = compute_terms(columns);
  const auto loadings = term_loadings();
  Matrix trend = Matrix::Zero(columns.rows(), loadings.cols());
  for (Index j = 0; j < loadings.cols(); ++j) {
    for (Index t = 0; t < loadings.rows(); ++t) {
      if (loadings(t, j) != 0) trend.col(j) += loadings(t, j) * terms.col(t);
    }
  }
  return trend;
}

Basis::Inputs Basis::compute_inputs(const MatrixView& columns) const {
  const Layout layout = get_layout();
  Inputs inputs{Matrix(columns.rows(), layout.numeric_count),
                Matrix(columns.rows(), layout.dimension)};
  for (Index k = 0; k < layout.numeric_count; ++k) {
    const Index column = structure_->numeric_columns[k];
    const double range = upper_[column] - lower_[column];
    auto position = inputs.coordinates.col(k);
    // The limits keep squared distances finite.
    position =
        ((transform_column(columns, column).array() - lower_[column]) * (range > 0 ? 1 / range : 0))
            .max(-1e12)
            .min(1e12);
    warps_[k].apply(position, inputs.ranks.col(k));
    if (warps_[k].knots.size() > 0) position += rank_fraction_ * (inputs.ranks.col(k) - position);
  }
  for (Index k = layout.numeric_count; k < layout.dimension; ++k) {
    inputs.coordinates.col(k) = columns.col(structure_->factor_columns[k - layout.numeric_count]);
  }
  return inputs;
}

void Basis::transfer(Archive& archive) {
  archive(log_floors_, lower_, upper_, centring_.centre, centring_.unit, warps_, rank_fraction_,
          cosine_counts_, term_loadings_, variance_indices_);
  const Layout layout = get_layout();
  for (const Vector* each : {&lower_, &upper_, &centring_.centre, &centring_.unit}) {
    require_valid_state(each->size() == log_floors_.size());
  }
  for (const RankWarp& warp : warps_) {
    require_valid_state(warp.heights.size() == warp.knots.size() &&
                        warp.slopes.size() == warp.knots.size());
  }
  for (const Index index : variance_indices_) {
    require_valid_state(index >= kUnpenalised && index < layout.term_count);
  }
  for (const Index count : cosine_counts_)
    require_valid_state(count >= 0 && count <= kBasisOptions.max_cosines);
  require_valid_state(length(cosine_counts_) == layout.numeric_count &&
                      length(warps_) == layout.numeric_count &&
                      term_loadings_.size() == term_loadings().size());
}

}  // namespace modelrobust::gp
