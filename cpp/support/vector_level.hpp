// Processor detection, for the _cpu module at import and for CMake at configure time.
#pragma once

#if defined(__x86_64__) || defined(_M_X64)
#include <algorithm>
#include <array>
#include <cstdint>
#include <span>
#ifdef _MSC_VER
#include <intrin.h>
#else
#include <cpuid.h>
#endif

namespace modelrobust::cpu {

enum Register : std::uint8_t { kEax, kEbx, kEcx, kEdx };

// The CPUID bit that reports an instruction set extension.
struct Feature {
  unsigned leaf;
  Register output;
  int bit;
};

inline constexpr unsigned kExtendedLeaves = 0x80000000;

// What the x86-64 psABI requires for x86-64-v3, which includes x86-64-v2.
inline constexpr auto kV3Features = std::to_array<Feature>({
    {1, kEcx, 0},                    // SSE3
    {1, kEcx, 9},                    // SSSE3
    {1, kEcx, 12},                   // FMA
    {1, kEcx, 13},                   // CMPXCHG16B
    {1, kEcx, 19},                   // SSE4.1
    {1, kEcx, 20},                   // SSE4.2
    {1, kEcx, 22},                   // MOVBE
    {1, kEcx, 23},                   // POPCNT
    {1, kEcx, 26},                   // XSAVE
    {1, kEcx, 27},                   // OSXSAVE
    {1, kEcx, 28},                   // AVX
    {1, kEcx, 29},                   // F16C
    {7, kEbx, 3},                    // BMI1
    {7, kEbx, 5},                    // AVX2
    {7, kEbx, 8},                    // BMI2
    {kExtendedLeaves + 1, kEcx, 0},  // LAHF and SAHF
    {kExtendedLeaves + 1, kEcx, 5},  // LZCNT
});
inline constexpr auto kV4Features = std::to_array<Feature>({
    {7, kEbx, 16},  // AVX512F
    {7, kEbx, 17},  // AVX512DQ
    {7, kEbx, 28},  // AVX512CD
    {7, kEbx, 30},  // AVX512BW
    {7, kEbx, 31},  // AVX512VL
});
// The bits of XCR0 for the registers that the operating system must save.
inline constexpr unsigned kV3State = 0x06;  // XMM and YMM
inline constexpr unsigned kV4State = 0xE6;  // also the mask registers and ZMM

inline unsigned read_cpuid(unsigned leaf, Register output) {
#ifdef _MSC_VER
  int registers[4];
  __cpuidex(registers, static_cast<int>(leaf), 0);
#else
  unsigned registers[4];
  __cpuid_count(leaf, 0, registers[kEax], registers[kEbx], registers[kEcx], registers[kEdx]);
#endif
  return static_cast<unsigned>(registers[output]);
}

// Requires OSXSAVE.
inline unsigned read_xcr0() {
#ifdef _MSC_VER
  return static_cast<unsigned>(_xgetbv(0));
#else
  unsigned low = 0;
  __asm__ volatile("xgetbv" : "=a"(low) : "c"(0) : "edx");
  return low;
#endif
}

inline bool is_supported(std::span<const Feature> features, unsigned state) {
  const auto is_present = [](const Feature& feature) {
    const unsigned max_leaf = read_cpuid(feature.leaf & kExtendedLeaves, kEax);
    return feature.leaf <= max_leaf &&
           (read_cpuid(feature.leaf, feature.output) >> feature.bit & 1U) != 0;
  };
  return std::ranges::all_of(features, is_present) && (read_xcr0() & state) == state;
}

// 0 for the baseline, 1 for x86-64-v3 (AVX2), 2 for x86-64-v4 (AVX-512).
inline int get_highest_level() {
  if (!is_supported(kV3Features, kV3State)) return 0;
  return is_supported(kV4Features, kV4State) ? 2 : 1;
}

}  // namespace modelrobust::cpu
#else
namespace modelrobust::cpu {
inline int get_highest_level() { return 0; }
}  // namespace modelrobust::cpu
#endif
