#include "kernel_sums/expansion.hpp"

#include <bit>
#include <cmath>

#include "support/parallel.hpp"

namespace modelrobust {
namespace {

constexpr struct ProjectionOptions {
  double error_margin = 3;              // safety factor on the estimated truncation error
  Index max_parts = 32;                 // parallel partitions of the sources
  Index min_part_rows = 1024;           // sources per partition
  Index max_coefficients = 10'000'000;  // over all partitions; bounds the memory
} kProjection;

using Packet = simd::Pack<double>;
constexpr int kPacket = simd::kLanes<double>;

}  // namespace

// Traverses the tree for a block of sources, with the product of the functions so far.
class Expansion::Projector {
 public:
  static constexpr int kPackets = 16;
  static constexpr Index kBlock = Index{kPackets} * kPacket;

  explicit Projector(const Expansion& expansion)
      : expansion_(expansion), products_(expansion.levels_.size()) {
    for (const Level& level : expansion.levels_) functions_.emplace_back(level.factors.count());
  }

  void add(const MatrixView& sources, const VectorView& values, Vector& coefficients) {
    const Index top = length(functions_) - 1;
    for (Index k = 0; k <= top; ++k) {
      const Level& level = expansion_.levels_[k];
      level.factors.evaluate_sources(
          sources.col(level.axis),
          Eigen::Map<Matrix>(functions_[k][0].data(), kBlock, level.factors.count()));
    }
    products_[top].setZero().head(values.size()) = values;
    children_ = expansion_.children_.data();
    coefficient_ = coefficients.data();
    visit(top);
  }

 private:
  using Block = Eigen::Array<double, kBlock, 1>;

  void visit(Index k) {
    const Index count = *children_++;
    for (Index a = 0; a < count; ++a) {
      if (k == 1) {
        add_to_leaves(products_[1].data(), functions_[1][a].data());
      } else {
        products_[k - 1] = products_[k] * functions_[k][a];
        visit(k - 1);
      }
    }
  }

  EIGEN_ALWAYS_INLINE void add_to_leaves(const double* above, const double* function) {
    Packet product[kPackets];
    simd::unroll<kPackets>([&](auto i) {
      product[i] = simd::pmul(simd::load(above + i * kPacket), simd::load(function + i * kPacket));
    });
    const double* leaf = functions_[0][0].data();
    double* coefficient = coefficient_;
    coefficient_ += *children_++;
    for (const double* end = coefficient_; coefficient != end; leaf += kBlock) {
      Packet sums[2] = {simd::broadcast(0.0), simd::broadcast(0.0)};
      simd::unroll<kPackets>([&](auto i) {
        sums[i % 2] = simd::pmadd(product[i], simd::load(leaf + i * kPacket), sums[i % 2]);
      });
      *coefficient++ += simd::predux(simd::padd(sums[0], sums[1]));
    }
  }

  const Expansion& expansion_;
  std::vector<std::vector<Block>> functions_;  // at each level
  std::vector<Block> products_;
  const std::uint8_t* children_ = nullptr;
  double* coefficient_ = nullptr;
};

Expansion::Series Expansion::project(const Matrix& sources, const Vector& values) const {
  const Index n = values.size();
  const Index max_parts =
      std::clamp<Index>(kProjection.max_coefficients / levels_[0].nodes, 2, kProjection.max_parts);
  const Index rows =
      round_up(std::max(ceil_div(n, max_parts), kProjection.min_part_rows), Projector::kBlock);
  std::vector<Vector> parts(ceil_div(n, rows));
  parallel_for(length(parts), nanoseconds(n, 0), [&](Index part) {
    Projector projector(*this);
    parts[part].setZero(levels_[0].nodes);
    const Index end = std::min(n, (part + 1) * rows);
    for (Index begin = part * rows; begin < end; begin += Projector::kBlock) {
      throw_if_cancelled();
      const Index count = std::min(Projector::kBlock, end - begin);
      projector.add(sources.middleRows(begin, count), values.segment(begin, count), parts[part]);
    }
  });
  for (Index part = 1; part < length(parts); ++part) parts[0] += parts[part];
  // Estimate the truncated coefficients by the root mean square of the smallest retained ones.
  const double rms =
      take(parts[0], smallest_terms_).norm() / std::sqrt(double(smallest_terms_.size()));
  return {std::move(parts[0]), kProjection.error_margin * rms * truncated_norm_};
}

// Sums the tree from the leaves up, for a tile of targets.
template <int Degree>
class Expansion::Evaluator {
 public:
  Evaluator(const Expansion& expansion, const Series& series, const MatrixView& targets)
      : levels_(expansion.levels_),
        children_(expansion.children_.data()),
        coefficient_(series.coefficients.data()) {
    Index size = 0;
    for (const Level& level : levels_)
      size += level.factors.count() * kPowers + length(level.steps);
    Lanes* cursor = get_scratch<Lanes, Evaluator>(size);
    for (const Level& level : levels_) {
      const Index columns = level.factors.count() * kPowers;
      level.factors.evaluate_targets(targets.col(level.axis),
                                     Eigen::Map<Matrix>(cursor->data(), kTargets, columns));
      blocks_.push_back({cursor, cursor + columns});
      cursor += columns + length(level.steps);
    }
  }

  // The sums under the next node above level k.
  const Lanes* visit(Index k) {
    if (k == 1) return visit_last_two();
    const auto [functions, sums] = blocks_[k];
    const Index count = *children_++;
    for (Index a = 0; a < count; ++a) {
      const Lanes* below = visit(k - 1);
      const Lanes* powers = functions + a * kPowers;
      Lanes* sum = sums;
      if (a == 0) {
        for (const Step step : levels_[k].steps) *sum++ = below[step.below] * powers[step.power];
      } else {
        for (const Step step : levels_[k].steps) *sum++ += below[step.below] * powers[step.power];
      }
    }
    return sums;
  }

 private:
  static constexpr Index kTargets = Lanes::SizeAtCompileTime;
  static constexpr int kPowers = Degree + 1;
  static constexpr int kPairs = kPowers * (kPowers + 1) / 2;
  // Packets of targets whose sums fit in the registers together.
  static constexpr int kWidth = std::min(
      int(std::bit_floor(unsigned(std::max((simd::kRegisters - 2) / (kPowers + kPairs), 1)))), 4);

  struct Blocks {
    const Lanes* functions;
    Lanes* sums;
  };

  // The innermost loop: its accumulators stay in registers.
  const Lanes* visit_last_two() {
    const Index count = *children_++;
    const double* coefficient = nullptr;
    for (Index lane = 0; lane < kTargets; lane += Index{kWidth} * kPacket) {
      const auto load_lanes = [&](const Lanes* functions, int power, int i) {
        return simd::load(functions[power].data() + lane + Index{i} * kPacket);
      };
      Packet sums[kPairs * kWidth];
      simd::unroll<kPairs * kWidth>([&](auto i) { sums[i] = simd::broadcast(0.0); });
      coefficient = coefficient_;
      for (Index a = 0; a < count; ++a) {
        Packet leaves[kPowers * kWidth];
        simd::unroll<kPowers * kWidth>([&](auto i) { leaves[i] = simd::broadcast(0.0); });
        const Lanes* leaf = blocks_[0].functions;
        for (const double* end = coefficient + children_[a]; coefficient != end; leaf += kPowers) {
          const Packet value = simd::broadcast(*coefficient++);
          simd::unroll<kPowers * kWidth>([&](auto i) {
            leaves[i] = simd::pmadd(value, load_lanes(leaf, i / kWidth, i % kWidth), leaves[i]);
          });
        }
        const Lanes* powers = blocks_[1].functions + a * kPowers;
        simd::unroll<kPowers * kPowers * kWidth>([&](auto i) {
          constexpr int kBelow = i / kWidth / kPowers, kPower = i / kWidth % kPowers;
          if constexpr (kBelow + kPower <= Degree) {
            constexpr int kStep = kBelow * kPowers - kBelow * (kBelow - 1) / 2 + kPower;
            Packet& sum = sums[kStep * kWidth + i % kWidth];
            sum = simd::pmadd(leaves[kBelow * kWidth + i % kWidth],
                              load_lanes(powers, kPower, i % kWidth), sum);
          }
        });
      }
      Lanes* out = blocks_[1].sums;
      simd::unroll<kPairs * kWidth>([&](auto i) {
        simd::store(out[i / kWidth].data() + lane + i % kWidth * kPacket, sums[i]);
      });
    }
    children_ += count;
    coefficient_ = coefficient;
    return blocks_[1].sums;
  }

  const std::vector<Level>& levels_;
  std::vector<Blocks> blocks_;
  const std::uint8_t* children_;
  const double* coefficient_;
};

void Expansion::sum(const Series& series, const MatrixView& targets, Lanes* sums) const {
  const auto sum_with = [&](auto evaluator) {
    const Lanes* all = evaluator.visit(length(levels_) - 1);
    for (Index j = 0; j < length(monomial_indices_); ++j) sums[monomial_indices_[j]] = all[j];
  };
  if (degree_ == 0) return sum_with(Evaluator<0>(*this, series, targets));
  if (degree_ == 1) return sum_with(Evaluator<1>(*this, series, targets));
  if (degree_ == 2) return sum_with(Evaluator<2>(*this, series, targets));
  sum_with(Evaluator<4>(*this, series, targets));
}

}  // namespace modelrobust
