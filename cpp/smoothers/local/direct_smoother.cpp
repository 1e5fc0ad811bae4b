#include "smoothers/local/direct_smoother.hpp"

#include <cmath>

#include "kernel_sums/span.hpp"
#include "smoothers/local/local_solve.hpp"
#include "support/parallel.hpp"

namespace modelrobust {
namespace {

constexpr Index kTile = Tiles::kSize;
constexpr struct DirectSumOptions {
  Index max_double_rows = 320;         // up to this, single precision saves too little
  double min_single_tolerance = 5e-6;  // tighter tolerances need double precision
  double max_cached_bytes = 4e6;       // of kernel weights; more would exceed the CPU cache
  Index max_columns = 8;               // that share one block of kernel weights
  Index max_dense_rows = 64;           // up to this, repeated passes multiply by a cached L
  Index max_row_entries = 8'000'000;   // over all cached exact rows
} kDirect;

bool is_single_allowed(const PointSet& sources, const LocalSmootherOptions& options) {
  return !options.force_double && options.tolerance >= kDirect.min_single_tolerance &&
         sources.size() > kDirect.max_double_rows && options.kernel != Kernel::kUniform;
}

// The squared distance beyond which a tile of sources is pruned.
double get_cutoff2(Kernel kernel, bool single, double tolerance) {
  if (kernel != Kernel::kGaussian) return kSupport2;
  return single ? 7.5 - std::log(tolerance) : 42;
}

// One operation on a packet takes about 0.17 ns (AMD Zen 5).
double get_pair_cost(const Monomials& basis, bool single) {
  const auto operations =
      double(basis.variables + basis.moments() + basis.terms + (single ? 8 : 13));
  return 0.17 * operations / (single ? simd::kLanes<float> : simd::kLanes<double>);
}

}  // namespace

double DirectSmoother::estimate_nanoseconds(const PointSet& sources, Index targets,
                                            const LocalSmootherOptions& options) {
  const bool single = is_single_allowed(sources, options);
  const auto n = double(sources.size());
  const double tile_side = std::pow(kTile / n, 1 / double(sources.variable_count()));
  double near_count = n;
  for (const double bandwidth : options.bandwidth) {
    const double cutoff =
        std::sqrt(get_cutoff2(options.kernel, single, options.tolerance)) * bandwidth;
    near_count *= 1 - square(1 - std::min(cutoff + tile_side, 1.0));
  }
  if (options.neighbour_count > 0) near_count = std::min(n, 2 * double(options.neighbour_count));
  const double pair =
      get_pair_cost(Monomials::get(sources.variable_count(), options.degree), single);
  const double sorting = 6 * std::log2(n) * (n + double(targets)) / 2;
  return double(round_up(targets, kTile)) * (near_count * pair + 10) + sorting;
}

DirectSmoother::DirectSmoother(const PointSet& sources, const PointSet& targets,
                               const LocalSmootherOptions& options, const Indices& source_rows)
    : geometry_(options.kernel, options.bandwidth, options.degree),
      tolerance_(options.tolerance),
      sources_(sources.get_tiles(geometry_.metric)),
      targets_(&targets == &sources ? sources_ : targets.get_tiles(geometry_.metric)),
      sums_(geometry_, *sources_, *targets_),
      tiles_(targets_->count()),
      sorted_weights_(Vector::Zero(sources_->points().rows())),
      coefficients_(tiles_.size() * geometry_.basis.terms),
      unit_leverages_(targets.size()),
      caches_dense_(options.is_reused && !options.leave_one_out &&
                    std::max(sources.size(), targets.size()) <= kDirect.max_dense_rows) {
  if (options.leave_one_out) {
    Indices positions(sources.size());
    for (Index i = 0; i < sources.size(); ++i) positions[sources_->rows()[i]] = i;
    for (const Index row : targets_->rows()) {
      left_out_.push_back(positions[source_rows.empty() ? row : source_rows[row]]);
    }
  }
  const bool single = is_single_allowed(sources, options);
  const double planning = double(targets.size()) * (20 + double(options.neighbour_count));
  parallel_for(length(tiles_), planning, [&](Index index) {
    TilePlan& plan = tiles_[index].plan;
    plan.index = index;
    plan.single = single;
    if (options.leave_one_out)
      plan.left_out = std::span(left_out_).subspan(index * kTile, targets_->count_points(index));
    if (options.neighbour_count > 0) {
      plan.radii2 = std::make_unique<Lanes>(
          compute_span_radii2(*sources_, *targets_, index, options.neighbour_count));
    }
    find_sources(plan);
  });
  double pairs = 0;
  for (const Tile& tile : tiles_) pairs += double(kTile * tile.plan.source_count());
  nanoseconds_ = pairs * get_pair_cost(geometry_.basis, single) + 10 * double(targets.size());
  if (options.is_reused && pairs * (single ? 4 : 8) <= kDirect.max_cached_bytes) {
    for (Tile& tile : tiles_) tile.plan.cache_weights = true;
  }
}

void DirectSmoother::find_sources(TilePlan& plan) const {
  const bool gaussian = geometry_.kernel == Kernel::kGaussian;
  const double max_radius2 = plan.radii2 ? plan.radii2->maxCoeff() : 1;
  const double tile_cutoff2 = get_cutoff2(geometry_.kernel, plan.single, tolerance_);
  const double min_weight =
      std::exp2(plan.single ? simd::kMinExponent<float> : simd::kMinExponent<double>);
  plan.sources.clear();
  plan.weights.reset();
  plan.skipped = gaussian ? min_weight * double(sources_->size()) : 0;
  sources_->find_near(
      targets_->get_tile_box(plan.index), geometry_.metric,
      [&](Index points) {
        // A larger group needs a larger distance for the same total weight.
        const bool is_group = gaussian && points > kTile;
        return max_radius2 * (tile_cutoff2 + (is_group ? std::log(double(points) / kTile) : 0));
      },
      [&](Index points, double distance2) {
        if (gaussian)
          plan.skipped += double(points) * std::exp(-std::min(distance2 / max_radius2, 200.0));
      },
      plan.sources);
}

ExactRow DirectSmoother::make_row(const Tile& tile, Index lane) const {
  throw_if_cancelled();
  const TilePlan& plan = tile.plan;
  const Vector target = targets_->points().row(plan.index * kTile + lane);
  return compute_exact_row(geometry_, *sources_, sorted_weights_,
                           {target.data(), plan.radii2 ? (*plan.radii2)[lane] : 1,
                            plan.left_out.empty() ? -1 : plan.left_out[lane]});
}

void DirectSmoother::solve(Tile& tile, Lanes* sums) {
  const Monomials& basis = geometry_.basis;
  TilePlan& plan = tile.plan;
  const Index point_count = targets_->count_points(plan.index);
  Lanes* moments = sums + basis.terms;
  Lanes* terms = moments + basis.moments();
  sums_.fill_target_terms(plan.index, terms);
  // Moments about the tile's centre grow with the target's offset, and so does their rounding.
  Lanes offset2 = Lanes::Zero();
  for (Index k = 0; k < basis.variables && basis.degree > 0; ++k) offset2 += terms[k + 1].square();
  if (basis.degree == 0) offset2 = sums_.get_half_diagonal2(plan.index);
  if (plan.radii2) offset2 /= *plan.radii2;
  constexpr double kOffsetFactors[] = {6, 3, 1};  // for each degree
  Lanes growth = 1 + kOffsetFactors[basis.degree] * offset2;
  if (basis.degree == 2) growth = 8 * growth.square();

  const Channel channels[] = {{weighted_values_.data(), basis.terms},
                              {sorted_weights_.data(), basis.moments()}};
  LocalFits fits;
  Eigen::Array<bool, kTile, 1> accurate;
  for (;;) {
    sums_.sum(plan, channels, false, sums);
    fits.solve(basis, moments, terms, plan.radii2.get(), coefficients(tile));
    const double rounding =
        (plan.single ? 3e-8 : 1e-16) * (1 + std::sqrt(double(plan.source_count())) / 64);
    const Lanes error = rounding * growth + plan.skipped * (1 + basis.degree) / fits.mass;
    const double allowed = plan.single ? tolerance_ : std::max(1e-3 * tolerance_, 1e-10);
    accurate = error <= fits.get_allowed_error(allowed);
    if (!plan.single || accurate.head(point_count).all()) break;
    plan.single = false;
    find_sources(plan);
  }

  accurate = accurate && fits.is_unguarded();
  write_tile(tile, fits.unit_leverage / max_weight(), unit_leverages_);
  tile.exact_rows.clear();
  for (Index lane = 0; lane < point_count; ++lane) {
    if (accurate[lane]) continue;
    ExactRow row = make_row(tile, lane);
    unit_leverages_[targets_->rows()[plan.index * kTile + lane]] = row.unit_leverage / max_weight();
    const bool use_cache = row.entries.size() * targets_->size() <= kDirect.max_row_entries;
    tile.exact_rows.push_back({lane, use_cache ? std::move(row) : ExactRow{}});
  }
}

template <class Visit>
void DirectSmoother::for_each_exact_row(const Tile& tile, const Visit& visit) const {
  for (const LaneRow& exact : tile.exact_rows) {
    const Index target = targets_->rows()[tile.plan.index * kTile + exact.lane];
    if (exact.cached.positions.empty()) {
      visit(target, make_row(tile, exact.lane));
    } else {
      visit(target, exact.cached);
    }
  }
}

template <class Task>
void DirectSmoother::for_each_tile(const Task& task) {
  const Index lanes = geometry_.basis.moments() + kDirect.max_columns * geometry_.basis.terms;
  parallel_for(length(tiles_), nanoseconds_, [&](Index index) {
    task(tiles_[index], get_scratch<Lanes, DirectSmoother>(lanes));
  });
}

void DirectSmoother::write_tile(const Tile& tile, const Lanes& values, VectorRef out) const {
  const Index* rows = targets_->rows().data() + tile.plan.index * kTile;
  const Index point_count = targets_->count_points(tile.plan.index);
  for (Index lane = 0; lane < point_count; ++lane) out[rows[lane]] = values[lane];
}

void DirectSmoother::compute(const VectorView& z, Scaling scaling, bool new_weights,
                             VectorRef out) {
  compute_columns(z, &scaling, new_weights, out);
}

void DirectSmoother::apply_to_columns(const MatrixView& z, MatrixRef out) {
  ensure_solved();
  for (Index first = 0; first < z.cols(); first += kDirect.max_columns) {
    const Index count = std::min(kDirect.max_columns, z.cols() - first);
    Scaling scalings[kDirect.max_columns];
    for (Index j = 0; j < count; ++j) scalings[j] = compute_scaling(z.col(first + j));
    compute_columns(z.middleCols(first, count), scalings, false, out.middleCols(first, count));
  }
}

void DirectSmoother::compute_columns(const MatrixView& z, const Scaling* scalings, bool new_weights,
                                     MatrixRef out) {
  if (new_weights) {
    cached_dense_.resize(0, 0);
  } else if (caches_dense_) {
    if (cached_dense_.size() == 0) cached_dense_ = to_dense();
    for (Index j = 0; j < z.cols(); ++j) {
      const Eigen::Matrix<double, Eigen::Dynamic, 1, 0, kDirect.max_dense_rows> centred =
          z.col(j).array() - scalings[j].mean;
      out.col(j).setConstant(scalings[j].mean).noalias() += cached_dense_ * centred;
    }
    return;
  }
  if (z.cols() > sorted_values_.cols()) {
    sorted_values_.setZero(sorted_weights_.size(), z.cols());
    weighted_values_.setZero(sorted_weights_.size(), z.cols());
  }

  for_each_chunk(z.rows(), [&](Index begin, Index count) {
    const Index* rows = sources_->rows().data();
    auto scaled_weights = sorted_weights_.segment(begin, count);
    if (new_weights) {
      for (Index i = begin; i < begin + count; ++i) sorted_weights_[i] = weights()[rows[i]];
      scaled_weights *= 1 / max_weight();
    }
    for (Index j = 0; j < z.cols(); ++j) {
      for (Index i = begin; i < begin + count; ++i)
        sorted_values_(i, j) = z(rows[i], j) - scalings[j].mean;
      weighted_values_.col(j).segment(begin, count) =
          scaled_weights.cwiseProduct(sorted_values_.col(j).segment(begin, count)) *
          (1 / scalings[j].unit());
    }
  });
  const Index terms = geometry_.basis.terms;
  Channel channels[kDirect.max_columns];
  for (Index j = 0; j < z.cols(); ++j) channels[j] = {weighted_values_.col(j).data(), terms};
  for_each_tile([&](Tile& tile, Lanes* sums) {
    if (new_weights) {
      solve(tile, sums);
    } else if (length(tile.exact_rows) < targets_->count_points(tile.plan.index)) {
      sums_.sum(tile.plan, std::span(channels, z.cols()), false, sums);
    }
    for (Index j = 0; j < z.cols(); ++j) {
      Lanes values = Lanes::Zero();
      for (Index t = 0; t < terms; ++t) values += coefficients(tile)[t] * sums[j * terms + t];
      write_tile(tile, values * scalings[j].unit() + scalings[j].mean, out.col(j));
    }
    for_each_exact_row(tile, [&](Index target, const ExactRow& row) {
      for (Index j = 0; j < z.cols(); ++j) {
        double sum = 0;
        for (Index i = 0; i < row.entries.size(); ++i)
          sum += row.entries[i] * sorted_values_(row.positions[i], j);
        out(target, j) = sum + scalings[j].mean;
      }
    });
  });
}

void DirectSmoother::sum_squared_weights(const VectorView& variances, VectorRef out) {
  if (cached_dense_.size() > 0) {
    out.setZero();
    for (Index j = 0; j < variances.size(); ++j)
      out += variances[j] * cached_dense_.col(j).cwiseAbs2();
    return;
  }
  const Indices& rows = sources_->rows();
  auto products = weighted_values_.col(0);
  for (Index i = 0; i < length(rows); ++i) {
    products[i] = square(sorted_weights_[i]) * variances[rows[i]];
  }
  const double unit = std::max(products.maxCoeff(), 1e-300);
  products /= unit;
  for_each_tile([&](Tile& tile, Lanes* sums) {
    const Channel channel{products.data(), geometry_.basis.moments()};
    sums_.sum(tile.plan, {&channel, 1}, true, sums);
    write_tile(tile, evaluate_quadratic(geometry_.basis, coefficients(tile), sums) * unit, out);
    for_each_exact_row(tile, [&](Index target, const ExactRow& row) {
      out[target] = 0;
      for (Index i = 0; i < row.entries.size(); ++i) {
        out[target] += square(row.entries[i]) * variances[rows[row.positions[i]]];
      }
    });
  });
}

Matrix DirectSmoother::to_dense() {
  ensure_solved();
  Matrix out = Matrix::Zero(targets_->size(), sources_->size());
  for_each_tile([&](Tile& tile, Lanes* /*scratch*/) {
    sums_.expand(tile.plan, sorted_weights_.data(), coefficients(tile), out);
    for_each_exact_row(tile, [&](Index target, const ExactRow& row) {
      out.row(target).setZero();
      for (Index i = 0; i < row.entries.size(); ++i) {
        out(target, sources_->rows()[row.positions[i]]) = row.entries[i];
      }
    });
  });
  return out;
}

}  // namespace modelrobust
