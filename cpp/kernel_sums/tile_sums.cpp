#include "kernel_sums/tile_sums.hpp"

#include <algorithm>
#include <array>
#include <cstdint>

#include "support/job.hpp"

namespace modelrobust {
namespace {

using simd::broadcast;
using simd::load;
using simd::Pack;
using simd::pmadd;
using simd::store;
using simd::unroll;

constexpr Index kTile = Tiles::kSize;
constexpr Index kRunSize = 64;  // sources per block, sized for the L1 cache
constexpr int kGroupSize = 4;   // sources whose weights are computed together
constexpr int kMaxAccumulators = simd::kRegisters == 32 ? 12 : 6;  // in registers, two packets each
constexpr std::size_t kAlignment = 64;

// Targets are taken a strip of two packets at a time.
template <class Real>
constexpr Index kStrip = Index{2} * simd::kLanes<Real>;

template <class Real>
Real* align_pointer(std::byte* bytes) {
  const std::size_t padding = kAlignment - reinterpret_cast<std::uintptr_t>(bytes) % kAlignment;
  return reinterpret_cast<Real*>(bytes + padding);
}

template <class Real>
Real* get_aligned_scratch(Index size) {
  return align_pointer<Real>(get_scratch<std::byte, Real>(Index(size * sizeof(Real) + kAlignment)));
}

// sums[j][strip] += sum over sources of weights[source][strip] * monomials[j][source]
template <class Real, int Count>
void accumulate(const Real* weights, const Real* monomials, Index sources, Real* sums) {
  constexpr int kLanes = simd::kLanes<Real>;
  Pack<Real> low[Count];
  Pack<Real> high[Count];
  unroll<Count>([&](auto j) { low[j] = high[j] = broadcast(Real(0)); });
  for (Index s = 0; s < sources; ++s) {
    const auto first = load(weights + s * kStrip<Real>);
    const auto second = load(weights + s * kStrip<Real> + kLanes);
    unroll<Count>([&](auto j) {
      const auto value = broadcast(monomials[j * kRunSize + s]);
      low[j] = pmadd(first, value, low[j]);
      high[j] = pmadd(second, value, high[j]);
    });
  }
  unroll<Count>([&](auto j) {
    Real* target = sums + j * kTile;
    store(target, simd::padd(load(target), low[j]));
    store(target + kLanes, simd::padd(load(target + kLanes), high[j]));
  });
}

template <class Real, int... Offsets>
constexpr auto make_accumulators(std::integer_sequence<int, Offsets...> /*counts*/) {
  return std::array{&accumulate<Real, Offsets + 1>...};
}

double get_tile_centre(const Tiles& tiles, Index tile, Index axis) {
  const Box box = tiles.get_tile_box(tile);
  return 0.5 * (box.low[axis] + box.high[axis]);
}

}  // namespace

// The blocks of one tile, in coordinates centred on it. Stored in thread-local memory.
template <class Real>
class TileSums::Blocks {
  using Targets = Eigen::Map<Eigen::Array<Real, kTile, 1>, Eigen::AlignedMax>;
  static constexpr int kLanes = simd::kLanes<Real>;

 public:
  Blocks(const TileSums& owner, const TilePlan& plan, Index monomial_rows)
      : owner_(owner),
        plan_(plan),
        d_(owner.geometry_.metric.size()),
        use_dot_(owner.geometry_.kernel == Kernel::kGaussian && !plan.radii2),
        sums_(get_aligned_scratch<Real>((monomial_rows + d_ + 1) * kTile +
                                        (monomial_rows + 2 * d_ + 1 + kStrip<Real>)*kRunSize)),
        targets_(sums_ + monomial_rows * kTile),
        monomials_(targets_ + (d_ + 1) * kTile),
        coordinates_(monomials_ + monomial_rows * kRunSize),
        positions_(coordinates_ + d_ * kRunSize),
        weights_(positions_ + (d_ + 1) * kRunSize) {
    // With dot products, log2 K = -log2(e) (|t|^2 + |s|^2 - 2 t.s): one FMA per variable.
    Lanes norms = Lanes::Zero();
    for (Index k = 0; k < d_; ++k) {
      const Lanes position =
          (owner.targets_.points().col(k).segment<kTile>(plan.index * kTile).array() - centre(k)) *
          owner.geometry_.metric[k];
      norms += position.square();
      Targets(targets_ + k * kTile) = (position * (use_dot_ ? 2 * kLog2e : 1)).cast<Real>();
    }
    Targets last(targets_ + d_ * kTile);
    if (use_dot_) {
      last = (norms * -kLog2e).cast<Real>();
    } else if (plan.radii2) {
      last = plan.radii2->inverse().template cast<Real>();
    } else {
      last.setOnes();
    }
  }

  Real* sums() const { return sums_; }
  Real* monomials() const { return monomials_; }
  Real* weights() const { return weights_; }

  // visit(first position, sources) for each run, once `monomials` holds its channels' monomials.
  template <class Visit>
  void for_each_run(std::span<const Channel> channels, bool need_weights, const Visit& visit) {
    Index run_count = 0;
    for (const Range& range : plan_.sources) {
      for (Index begin = range.begin; begin < range.end; begin += kRunSize) {
        if (++run_count % 4096 == 0) throw_if_cancelled();
        const Index count = std::min(kRunSize, range.end - begin);
        if (count > kTile) {
          load_sources<kRunSize>(begin, channels, need_weights);
        } else {
          load_sources<kTile>(begin, channels, need_weights);
        }
        visit(begin, round_up(count, kGroupSize));
      }
    }
  }

  // out[source][strip] = K, for the strip that starts at target `lane`.
  void fill_kernel_strip(Index begin, Index sources, Index lane, Real* out) const {
    if (use_dot_) {
      fill_strip<true>(sources, lane, out);
    } else {
      fill_strip<false>(sources, lane, out);
    }
    for (Index i = lane; i < std::min(lane + kStrip<Real>, length(plan_.left_out)); ++i) {
      const Index source = plan_.left_out[i] - begin;
      if (source >= 0 && source < sources) out[source * kStrip<Real> + i - lane] = 0;
    }
  }

 private:
  static constexpr double kLog2e = std::numbers::log2e;

  double centre(Index axis) const { return get_tile_centre(owner_.targets_, plan_.index, axis); }

  template <Index Size>
  void load_sources(Index begin, std::span<const Channel> channels, bool need_weights) {
    using Values = Eigen::Array<Real, Size, 1>;
    const auto row = [](Real* rows, Index j) {
      return Eigen::Map<Values, Eigen::AlignedMax>(rows + j * kRunSize);
    };
    const Geometry& geometry = owner_.geometry_;
    Values norms = Values::Zero();
    for (Index k = 0; k < d_; ++k) {
      const double* from = owner_.sources_.points().col(k).data() + begin;
      const double origin = centre(k);
      const double inverse_unit = geometry.inverse_unit[k];
      Real* to = coordinates_ + k * kRunSize;
      for (Index s = 0; s < Size; ++s) to[s] = Real((from[s] - origin) * inverse_unit);
      if (!need_weights) continue;
      row(positions_, k) = row(coordinates_, k) * Real(geometry.metric[k] / inverse_unit);
      norms += row(positions_, k).square();
    }
    row(positions_, d_) = norms * Real(-kLog2e);
    Real* rows = monomials_;
    for (const Channel& channel : channels) {
      for (Index s = 0; s < Size; ++s) rows[s] = Real(channel.values[begin + s]);
      for (Index j = 1; j < channel.monomials; ++j) {
        row(rows, j) =
            row(rows, geometry.basis.parent[j]) * row(coordinates_, geometry.basis.axis[j]);
      }
      rows += channel.monomials * kRunSize;
    }
  }

  template <bool UseDot>
  void fill_strip(Index sources, Index lane, Real* out) const {
    const Kernel kernel = owner_.geometry_.kernel;
    const Index d = d_;
    const Real* targets = targets_ + lane;
    const Real* positions = positions_;
    const Pack<Real> last[2] = {load(targets + d * kTile), load(targets + d * kTile + kLanes)};
    for (Index s = 0; s < sources; s += kGroupSize) {
      Pack<Real> sum[2 * kGroupSize];
      unroll<2 * kGroupSize>([&](auto i) {
        sum[i] = UseDot ? simd::padd(last[i % 2], broadcast(positions[d * kRunSize + s + i / 2]))
                        : broadcast(Real(0));
      });
      for (Index k = 0; k < d; ++k) {
        const Pack<Real> target[2] = {load(targets + k * kTile),
                                      load(targets + k * kTile + kLanes)};
        unroll<2 * kGroupSize>([&](auto i) {
          const auto source = broadcast(positions[k * kRunSize + s + i / 2]);
          if constexpr (UseDot) {
            sum[i] = pmadd(target[i % 2], source, sum[i]);
          } else {
            const auto difference = simd::psub(target[i % 2], source);
            sum[i] = pmadd(difference, difference, sum[i]);
          }
        });
      }
      unroll<2 * kGroupSize>([&](auto i) {
        store(out + s * kStrip<Real> + i * kLanes,
              UseDot ? simd::exp2<Real>(sum[i])
                     : evaluate_kernel<Real>(kernel, simd::pmul(sum[i], last[i % 2])));
      });
    }
  }

  const TileSums& owner_;
  const TilePlan& plan_;
  Index d_;
  bool use_dot_;  // compute distances from dot products

  // In the order in which they divide the scratch memory.
  Real* sums_;
  Real* targets_;
  Real* monomials_;
  Real* coordinates_;  // of the sources, in the monomials' units
  Real* positions_;    // in bandwidths, then -log2(e) |s|^2
  Real* weights_;
};

Geometry::Geometry(Kernel kernel, const Vector& bandwidth, int degree)
    : kernel(kernel),
      metric(bandwidth.cwiseMax(1e-12).cwiseInverse()),
      inverse_unit(metric.cwiseMax(1.0)),
      basis(Monomials::get(bandwidth.size(), degree)) {}

Index TilePlan::source_count() const {
  Index count = 0;
  for (const Range& range : sources) count += round_up(range.end - range.begin, kGroupSize);
  return count;
}

void TileSums::fill_target_terms(Index tile, Lanes* terms) const {
  const Monomials& basis = geometry_.basis;
  terms[0].setOnes();
  for (Index j = 1; j < basis.terms; ++j) {
    const Index k = basis.axis[j];
    const auto values = targets_.points().col(k).segment<kTile>(tile * kTile).array();
    terms[j] = terms[basis.parent[j]] * (values - get_tile_centre(targets_, tile, k)) *
               geometry_.inverse_unit[k];
  }
}

double TileSums::get_half_diagonal2(Index tile) const {
  const Box box = targets_.get_tile_box(tile);
  double sum = 0;
  for (Index k = 0; k < geometry_.basis.variables; ++k) {
    sum += square(0.5 * (box.high[k] - box.low[k]) * geometry_.inverse_unit[k]);
  }
  return sum;
}

template <class Real>
void TileSums::sum_as(TilePlan& plan, std::span<const Channel> channels, bool squared,
                      Lanes* sums) const {
  static constexpr auto kAccumulate =
      make_accumulators<Real>(std::make_integer_sequence<int, kMaxAccumulators>{});
  Index rows = 0;
  for (const Channel& channel : channels) rows += channel.monomials;
  const Index batch = ceil_div(rows, ceil_div(rows, kMaxAccumulators));

  const bool use_cache = plan.cache_weights && !squared;
  const bool is_cached = use_cache && plan.weights;
  if (use_cache && !is_cached) {
    plan.weights.reset(new std::byte[plan.source_count() * kTile * sizeof(Real) + kAlignment]);
  }
  Blocks<Real> blocks(*this, plan, rows);
  Real* weights = use_cache ? align_pointer<Real>(plan.weights.get()) : blocks.weights();
  std::fill_n(blocks.sums(), rows * kTile, Real(0));
  const Index targets = targets_.count_points(plan.index);
  blocks.for_each_run(channels, !is_cached, [&](Index begin, Index sources) {
    for (Index lane = 0; lane < targets; lane += kStrip<Real>) {
      if (!is_cached) blocks.fill_kernel_strip(begin, sources, lane, weights);
      if (squared) {
        for (Index i = 0; i < sources * kStrip<Real>; ++i) weights[i] *= weights[i];
      }
      for (Index j = 0; j < rows; j += batch) {
        kAccumulate[std::min(batch, rows - j) - 1](weights, blocks.monomials() + j * kRunSize,
                                                   sources, blocks.sums() + j * kTile + lane);
      }
      if (use_cache) weights += sources * kStrip<Real>;
    }
  });
  std::copy_n(blocks.sums(), rows * kTile, sums->data());
}

void TileSums::sum(TilePlan& plan, std::span<const Channel> channels, bool squared,
                   Lanes* sums) const {
  if (plan.single) return sum_as<float>(plan, channels, squared, sums);
  sum_as<double>(plan, channels, squared, sums);
}

void TileSums::expand(const TilePlan& plan, const double* weights, const Lanes* coefficients,
                      MatrixRef out) const {
  using Strip = Eigen::Array<double, kStrip<double>, 1>;
  const Index terms = geometry_.basis.terms;
  const Index targets = targets_.count_points(plan.index);
  const Index* target_rows = targets_.rows().data() + plan.index * kTile;
  Blocks<double> blocks(*this, plan, terms);
  const Channel channel{weights, terms};
  blocks.for_each_run({&channel, 1}, true, [&](Index begin, Index sources) {
    for (Index lane = 0; lane < targets; lane += kStrip<double>) {
      blocks.fill_kernel_strip(begin, sources, lane, blocks.weights());
      const Index width = std::min(kStrip<double>, targets - lane);
      for (Index s = 0; s < std::min(sources, sources_.size() - begin); ++s) {
        Strip entries = Strip::Zero();
        for (Index j = 0; j < terms; ++j) {
          entries +=
              coefficients[j].segment<kStrip<double>>(lane) * blocks.monomials()[j * kRunSize + s];
        }
        entries *= Eigen::Map<const Strip>(blocks.weights() + s * kStrip<double>);
        double* column = out.col(sources_.rows()[begin + s]).data();
        for (Index i = 0; i < width; ++i) column[target_rows[lane + i]] = entries[i];
      }
    }
  });
}

}  // namespace modelrobust
