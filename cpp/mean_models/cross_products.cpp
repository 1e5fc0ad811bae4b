#include "mean_models/cross_products.hpp"

#include "support/parallel.hpp"
#include "support/simd.hpp"

namespace modelrobust {
namespace {

// The sums of a kLeft x kRight tile stay in registers; Eigen's product would first repack these
// tall, thin blocks.
constexpr int kLeft = simd::kRegisters / 8;
constexpr int kRight = 4;
constexpr int kLanes = simd::kLanes<double>;
constexpr Index kMaxParts = 16;

void add_block(const MatrixView& block, const double* weights, const double* target,
               Matrix& products) {
  using simd::load;
  const Index p = block.cols();
  const Index rows = block.rows();
  const auto column = [&](Index j) { return j < p ? block.col(j).data() : target; };
  // The last packet ends with the rows, and gives no weight to those that were already summed.
  const Index whole = rows / kLanes * kLanes;
  double last_weights[kLanes];
  for (Index r = 0; r < kLanes; ++r) {
    const Index row = rows - kLanes + r;
    last_weights[r] = row >= whole ? weights[row] : 0;
  }

  for (Index j = 0; j <= p; j += kRight) {
    for (Index i = 0; i < std::min(p, j + kRight); i += kLeft) {
      const double* left[kLeft];
      const double* right[kRight];
      simd::Pack<double> sums[kLeft * kRight];
      simd::unroll<kLeft>([&](auto a) { left[a] = column(i + a); });
      simd::unroll<kRight>([&](auto b) { right[b] = column(j + b); });
      simd::unroll<kLeft * kRight>([&](auto k) { sums[k] = simd::broadcast(0.0); });
      for (Index r = 0; r < rows; r += kLanes) {
        const Index at = std::min(r, rows - kLanes);
        const auto weight = load(r < whole ? weights + r : last_weights);
        simd::unroll<kLeft>([&](auto a) {
          const auto weighted = simd::pmul(weight, load(left[a] + at));
          simd::unroll<kRight>([&](auto b) {
            sums[a * kRight + b] = simd::pmadd(weighted, load(right[b] + at), sums[a * kRight + b]);
          });
        });
      }
      simd::unroll<kLeft * kRight>([&](auto k) {
        const Index row = i + k / kRight;
        const Index col = j + k % kRight;
        if (row < p && row <= col && col <= p) products(row, col) += simd::predux(sums[k]);
      });
    }
  }
}

void add_rows(const ModelMatrix& model, const VectorView& weights, const VectorView& target,
              Index begin, Index count, Matrix& products) {
  const Index p = model.cols();
  products.setZero(p + 1, p + 1);
  model.for_each_block(begin, count, [&](Index first, const MatrixView& block) {
    if (p > 100) throw_if_cancelled();
    const Index rows = block.rows();
    if (rows >= kLanes) {
      add_block(block, weights.data() + first, target.data() + first, products);
      return;
    }
    Matrix padded = Matrix::Zero(kLanes, p + 2);
    padded.topRows(rows) << block, weights.segment(first, rows), target.segment(first, rows);
    add_block(padded.leftCols(p), padded.col(p).data(), padded.col(p + 1).data(), products);
  });
}

}  // namespace

void compute_cross_products(const ModelMatrix& model, const VectorView& weights,
                            const VectorView& target, Matrix& products) {
  const Index n = model.rows();
  if (n <= kChunkSize) {
    add_rows(model, weights, target, 0, n, products);
    return;
  }
  const Index step = round_up(ceil_div(n, kMaxParts), ModelMatrix::kBlockRows);
  std::vector<Matrix> parts(ceil_div(n, step));
  parallel_for(length(parts), double(n) * (2 + 0.02 * square(double(model.cols()))), [&](Index i) {
    add_rows(model, weights, target, i * step, std::min(step, n - i * step), parts[i]);
  });
  products = parts[0];
  for (Index i = 1; i < length(parts); ++i) products += parts[i];
}

}  // namespace modelrobust
