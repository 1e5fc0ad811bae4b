#pragma once

#include <Eigen/Core>
#include <limits>
#include <vector>

namespace modelrobust {

using Index = Eigen::Index;
using Vector = Eigen::VectorXd;
using Matrix = Eigen::MatrixXd;
using VectorView = Eigen::Ref<const Vector>;
using MatrixView = Eigen::Ref<const Matrix>;
using VectorRef = Eigen::Ref<Vector>;
using MatrixRef = Eigen::Ref<Matrix>;
using Indices = std::vector<Index>;

inline constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();
inline constexpr double kInfinity = std::numeric_limits<double>::infinity();

template <class Container>
Index length(const Container& items) {
  return static_cast<Index>(items.size());
}

constexpr Index ceil_div(Index a, Index b) { return (a + b - 1) / b; }
constexpr Index round_up(Index a, Index b) { return ceil_div(a, b) * b; }
constexpr double square(double x) { return x * x; }

// Uninitialised storage. Large blocks request huge pages: faulting in small ones costs more than
// a pass over the data.
void advise_huge_pages(double* data, Index size);
Vector make_vector(Index size);
Matrix make_matrix(Index rows, Index columns);

}  // namespace modelrobust
