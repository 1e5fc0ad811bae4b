#include "mixed/reml.hpp"

#include <cmath>

namespace modelrobust::mixed {
namespace {

constexpr double kDifferenceStep = 1e-3;
constexpr double kMaxUnimodalPhi = 0.5;

// A normal prior on a hyperparameter's logarithm, within bounds.
struct Hyperprior {
  double centre, deviation, lower, upper;
};

Hyperprior get_hyperprior(const SpectralBasis& basis, Index index) {
  if (basis.is_length_scale(index)) return {std::log(0.3), 1, -6, 1.5};
  return {-std::log(double(basis.variable_count())), 3, -12, 24};
}

// Minus the log posterior, with its derivatives in the smooth's hyperparameters.
ObjectiveValue evaluate_posterior(Likelihood& likelihood, const Parameters& parameters) {
  ObjectiveValue result = likelihood.evaluate(parameters);
  for (Index k = 0; k < parameters.smooth.size(); ++k) {
    const Hyperprior prior = get_hyperprior(likelihood.design().basis, k);
    const double score = (parameters.smooth[k] - prior.centre) / prior.deviation;
    result.value += 0.5 * square(score);
    result.gradient[k] += score / prior.deviation;
    result.curvature[k] += 1 / square(prior.deviation);
  }
  return result;
}

// Moves the smooth's hyperparameters and, unless it is fixed, the structure, in which the
// derivatives are central differences.
double minimize_posterior(Likelihood& likelihood, Parameters& parameters, bool is_structure_fixed,
                          const LbfgsMinimizer::Options& options) {
  const Index smooth_count = parameters.smooth.size();
  const Index count = is_structure_fixed ? 0 : parameters.structure.size();
  Vector point(smooth_count + count), lower(point.size()), upper(point.size());
  point.head(smooth_count) = parameters.smooth;
  point.tail(count) = parameters.structure.head(count);
  for (Index k = 0; k < smooth_count; ++k) {
    lower[k] = get_hyperprior(likelihood.design().basis, k).lower;
    upper[k] = get_hyperprior(likelihood.design().basis, k).upper;
  }
  const auto bounds = likelihood.design().get_bounds(count);
  lower.tail(count) = bounds.first;
  upper.tail(count) = bounds.second;
  const auto set_parameters = [&](const Vector& at) {
    parameters.smooth = at.head(smooth_count);
    parameters.structure.head(count) = at.tail(count);
  };
  const auto objective = [&](const Vector& at) {
    set_parameters(at);
    ObjectiveValue result = evaluate_posterior(likelihood, parameters);
    if (count == 0) return result;
    result.gradient.conservativeResize(at.size());
    result.curvature.conservativeResize(at.size());
    const double value = likelihood.solve(parameters).value;
    for (Index k = smooth_count; k < at.size(); ++k) {
      const auto evaluate_at = [&](double moved) {
        Parameters trial = parameters;
        trial.structure[k - smooth_count] = moved;
        return moved == at[k] ? value : likelihood.solve(trial).value;
      };
      const double centre = std::max(at[k], lower[k] + kDifferenceStep);
      const double below = evaluate_at(centre - kDifferenceStep),
                   above = evaluate_at(centre + kDifferenceStep);
      const double curvature = (below + above - 2 * evaluate_at(centre)) / square(kDifferenceStep);
      result.gradient[k] = (above - below) / (2 * kDifferenceStep) + curvature * (at[k] - centre);
      result.curvature[k] = std::max({curvature, 0.5 * std::abs(result.gradient[k]), 1e-3});
    }
    return result;
  };
  if (point.size() == 0) return objective(point).value;
  const double value = LbfgsMinimizer().minimize(objective, lower, upper, options, point);
  set_parameters(point);
  return value;
}

// The best of a few long, large and short smooths, at a fixed structure.
Parameters find_smooth_start(Likelihood& likelihood, const Vector& structure) {
  const SpectralBasis& basis = likelihood.design().basis;
  Optimum best;
  for (const auto& [log_length, log_variance] :
       {std::pair(0.0, 0.0), {0.0, 6.0}, {-1.5, 2.0}, {-3.0, 2.0}}) {
    Parameters trial{structure, Vector(basis.hyperparameter_count())};
    for (Index k = 0; k < trial.smooth.size(); ++k) {
      trial.smooth[k] =
          get_hyperprior(basis, k).centre + (basis.is_length_scale(k) ? log_length : log_variance);
    }
    const double value = minimize_posterior(likelihood, trial, true, {.max_evaluations = 3});
    if (!(value > best.value)) best = {trial, value};
  }
  return best.parameters;
}

// Whether two effects with equally many levels group the rows alike.
bool have_equal_groups(const Design& design, Index effect, Index other) {
  Indices partners(design.pattern.size, LevelTable::kUnseen);
  for (Index i = 0; i < design.size(); ++i) {
    Index& partner = partners[design.levels(effect, i)];
    if (partner != LevelTable::kUnseen && partner != design.levels(other, i)) return false;
    partner = design.levels(other, i);
  }
  return true;
}

}  // namespace

Vector make_initial_structure(const Design& design, bool is_correlated) {
  Vector structure = Vector::Ones(design.effect_count() + Index{is_correlated});
  if (is_correlated) structure[design.effect_count()] = 0.5;
  return structure;
}

Optimum estimate_structure(Likelihood& likelihood, const Vector& start) {
  Optimum optimum{{start, {}}};
  const double tolerance = 1e-11 * likelihood.residual_df();
  optimum.value = minimize_posterior(likelihood, optimum.parameters, false,
                                     {.max_evaluations = 100, .tolerance = tolerance});
  return optimum;
}

Optimum estimate_with_smooth(Likelihood& likelihood, const Parameters& start) {
  const Design& design = likelihood.design();
  const SpectralBasis& basis = design.basis;
  std::vector<Parameters> starts{start};
  if (start.smooth.size() == 0) {
    starts = {find_smooth_start(likelihood, start.structure)};
    // A phi that was estimated without the smooth may have absorbed it.
    if (design.get_phi(start.structure) > kMaxUnimodalPhi) {
      Vector structure = start.structure;
      structure.tail(1) = make_initial_structure(design, true).tail(1);
      starts.push_back(find_smooth_start(likelihood, structure));
    }
  }
  Optimum optimum{start};
  for (Parameters& parameters : starts) {
    minimize_posterior(likelihood, parameters, true, {.max_evaluations = 40, .tolerance = 0.02});
    const double value = minimize_posterior(likelihood, parameters, false,
                                            {.max_evaluations = 60, .tolerance = 0.01});
    if (!(value > optimum.value)) optimum = {parameters, value};
  }
  const Vector curvature = evaluate_posterior(likelihood, optimum.parameters).curvature;
  for (Index k = 0; k < curvature.size(); ++k) {
    optimum.occam_penalty +=
        0.5 * std::log(curvature[k] * square(get_hyperprior(basis, k).deviation));
  }
  return optimum;
}

std::optional<Index> find_unidentified_effect(Likelihood& likelihood) {
  const Design& design = likelihood.design();
  for (Index effect = 0; effect < design.effect_count(); ++effect) {
    const Index count = design.table.count_levels(effect);
    if (count == 1 || count == design.size()) return effect;
    for (Index other = 0; other < effect; ++other) {
      if (design.table.count_levels(other) == count && have_equal_groups(design, effect, other))
        return effect;
    }
    if (count > design.rank()) continue;
    // The model spans the levels if they explain all of Z'Z.
    const CrossProducts& products = likelihood.get_cross_products(0);
    const double explained =
        products.mixed.block(1, design.table.get_offset(effect), design.rank(), count)
            .squaredNorm();
    if (explained > (1 - 1e-9) * double(design.size())) return effect;
  }
  return {};
}

Matrix compute_structure_root(Likelihood& likelihood, const Parameters& parameters) {
  const Vector& structure = parameters.structure;
  const auto [lower, upper] = likelihood.design().get_bounds(structure.size());
  Indices free;
  for (Index k = 0; k < structure.size(); ++k) {
    const double margin = 2 * kDifferenceStep;
    if (structure[k] > lower[k] + margin && structure[k] < upper[k] - margin) free.push_back(k);
  }
  Matrix information(length(free), length(free)),
      root = Matrix::Zero(structure.size(), length(free));
  if (free.empty()) return root;
  for (Index a = 0; a < length(free); ++a) {
    for (Index b = 0; b <= a; ++b) {
      information(a, b) = a == b ? 1e-6 : 0;
      for (const auto& [first, second] : {std::pair(1, 1), {1, -1}, {-1, 1}, {-1, -1}}) {
        Parameters trial = parameters;
        trial.structure[free[a]] += first * kDifferenceStep;
        trial.structure[free[b]] += second * kDifferenceStep;
        information(a, b) +=
            first * second * likelihood.solve(trial).value / square(2 * kDifferenceStep);
      }
    }
  }
  const Matrix inverse_root = factor_symmetric(information).compute_inverse_transpose().unpack();
  for (Index a = 0; a < length(free); ++a) root.row(free[a]) = inverse_root.row(a);
  return root;
}

}  // namespace modelrobust::mixed
