#pragma once

#include <array>
#include <numbers>
#include <type_traits>

#include "support/types.hpp"

// Eigen's packets: the widest vectors of the level being compiled.
namespace modelrobust::simd {

template <class Real>
using Pack = typename Eigen::internal::packet_traits<Real>::type;
template <class Real>
inline constexpr int kLanes = Eigen::internal::packet_traits<Real>::size;
inline constexpr int kRegisters = kLanes<double> == 8 ? 32 : 16;

using Eigen::internal::padd;
using Eigen::internal::pand;
using Eigen::internal::pcmp_le;
using Eigen::internal::pmadd;
using Eigen::internal::pmax;
using Eigen::internal::pmul;
using Eigen::internal::predux;
using Eigen::internal::psqrt;
using Eigen::internal::psub;

template <class Real>
EIGEN_ALWAYS_INLINE Pack<Real> load(const Real* from) {
  return Eigen::internal::ploadu<Pack<Real>>(from);
}

template <class Real>
EIGEN_ALWAYS_INLINE void store(Real* to, const Pack<Real>& values) {
  Eigen::internal::pstoreu(to, values);
}

template <class Real>
EIGEN_ALWAYS_INLINE Pack<Real> broadcast(Real value) {
  return Eigen::internal::pset1<Pack<Real>>(value);
}

// body(0), ..., body(Count - 1), unrolled so that arrays of packets stay in registers.
template <int Count, class Body>
EIGEN_ALWAYS_INLINE void unroll(const Body& body) {
  if constexpr (Count > 0) {
    unroll<Count - 1>(body);
    body(std::integral_constant<int, Count - 1>{});
  }
}

// exp2 clamps its argument to at least this, since subnormal results are slow.
template <class Real>
inline constexpr Real kMinExponent = std::is_same_v<Real, float> ? -60 : -200;

// Chebyshev fits of 2^f on [0, 1], highest power first. Errors: 4e-6 and 3e-14.
template <class Real>
constexpr auto get_exp2_coefficients() {
  if constexpr (std::is_same_v<Real, float>) {
    return std::array<float, 5>{0.0136703095F, 0.0517449978F, 0.241604357F, 0.692972922F,
                                1.00000349F};
  } else {
    return std::array<double, 10>{1.4433329852444299e-07, 1.2256971703975336e-06,
                                  1.5368748544454695e-05, 0.00015395144944846574,
                                  0.0013333931011030246,  0.009618119050163784,
                                  0.05550411021933062,    0.2402265068372975,
                                  0.6931471805636421,     0.9999999999999815};
  }
}

// 2^x for x at most about 0: a third of the work of Eigen's exp, which accepts any argument.
template <class Real>
EIGEN_ALWAYS_INLINE Pack<Real> exp2(Pack<Real> x) {
  x = pmax(x, broadcast(kMinExponent<Real>));
#ifdef EIGEN_VECTORIZE_AVX2
  constexpr bool kSingle = std::is_same_v<Real, float>;
  const auto compute_mantissa = [](const Pack<Real>& fraction) {
    constexpr auto kCoefficients = get_exp2_coefficients<Real>();
    Pack<Real> sum = broadcast(kCoefficients[0]);
    unroll<kCoefficients.size() - 1>(
        [&](auto i) { sum = pmadd(sum, fraction, broadcast(kCoefficients[i + 1])); });
    return sum;
  };
#ifdef EIGEN_VECTORIZE_AVX512
  if constexpr (kSingle) {
    return _mm512_scalef_ps(compute_mantissa(_mm512_reduce_ps(x, _MM_FROUND_TO_NEG_INF)), x);
  } else {
    return _mm512_scalef_pd(compute_mantissa(_mm512_reduce_pd(x, _MM_FROUND_TO_NEG_INF)), x);
  }
#else
  const Pack<Real> integer_part = Eigen::internal::pfloor(x);
  const Pack<Real> mantissa = compute_mantissa(psub(x, integer_part));
  if constexpr (kSingle) {
    const __m256i exponent = _mm256_slli_epi32(_mm256_cvtps_epi32(integer_part), 23);
    return _mm256_castsi256_ps(_mm256_add_epi32(_mm256_castps_si256(mantissa), exponent));
  } else {
    // Adding 1.5 * 2^52 leaves an integer in the low bits.
    const __m256i bits = _mm256_castpd_si256(padd(integer_part, broadcast(0x1.8p52)));
    return _mm256_castsi256_pd(
        _mm256_add_epi64(_mm256_castpd_si256(mantissa), _mm256_slli_epi64(bits, 52)));
  }
#endif
#else
  return Eigen::internal::pexp(pmul(x, broadcast(std::numbers::ln2_v<Real>)));
#endif
}

}  // namespace modelrobust::simd
