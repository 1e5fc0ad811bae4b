#include "support/types.hpp"

#include <cstdint>

#ifdef __linux__
#include <sys/mman.h>
#endif

namespace modelrobust {

void advise_huge_pages([[maybe_unused]] double* data, [[maybe_unused]] Index size) {
#ifdef __linux__
  constexpr std::size_t kPageBytes = 4096;
  constexpr std::size_t kMinHugeBytes = std::size_t{4} << 20;
  const std::size_t bytes = static_cast<std::size_t>(size) * sizeof(double);
  if (bytes < kMinHugeBytes) return;
  const std::size_t padding = kPageBytes - reinterpret_cast<std::uintptr_t>(data) % kPageBytes;
  madvise(reinterpret_cast<char*>(data) + padding, bytes - padding, MADV_HUGEPAGE);
#endif
}

Vector make_vector(Index size) {
  Vector vector(size);
  advise_huge_pages(vector.data(), size);
  return vector;
}

Matrix make_matrix(Index rows, Index columns) {
  Matrix matrix(rows, columns);
  advise_huge_pages(matrix.data(), matrix.size());
  return matrix;
}

}  // namespace modelrobust
