cmake_minimum_required(VERSION 3.20...4.0)
project(modelrobust LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)

find_package(Python 3.15 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 CONFIG REQUIRED)
find_package(Eigen3 3.4 CONFIG REQUIRED PATH_SUFFIXES cmeel.prefix/share/eigen3/cmake)
find_package(Threads REQUIRED)

set(all_levels baseline)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64)$" AND CMAKE_SIZEOF_VOID_P EQUAL 8
   AND NOT CMAKE_OSX_ARCHITECTURES MATCHES "arm64")
  list(APPEND all_levels avx2 avx512)
endif()
set(MODELROBUST_LEVELS native CACHE STRING
    "Vector levels to build: native (baseline and this machine's widest), all, or a list")
option(MODELROBUST_SANITIZE "Build with ASan, UBSan and Eigen's assertions" OFF)
option(MODELROBUST_UNITY "Compile several files at a time, which parses Eigen less often" ON)

if(MODELROBUST_LEVELS STREQUAL "native" AND NOT CMAKE_CROSSCOMPILING)
  file(WRITE ${CMAKE_BINARY_DIR}/probe.cpp "#include \"${CMAKE_SOURCE_DIR}/cpp/support/vector_level.hpp\"
    int main() { return modelrobust::cpu::get_highest_level(); }")
  try_run(native_index probe_compiled ${CMAKE_BINARY_DIR} ${CMAKE_BINARY_DIR}/probe.cpp)
  list(GET all_levels ${native_index} native_level)
  set(levels baseline ${native_level})
  list(REMOVE_DUPLICATES levels)
elseif(MODELROBUST_LEVELS MATCHES "^(native|all)$")
  set(levels ${all_levels})
else()
  set(levels ${MODELROBUST_LEVELS})
endif()
message(STATUS "Vector levels: ${levels}")

if(MSVC)
  set(flags_avx2 /arch:AVX2)
  set(flags_avx512 /arch:AVX512)
  set(common_flags /bigobj /utf-8)
else()
  set(flags_avx2 -march=x86-64-v3)
  set(flags_avx512 -march=x86-64-v4 -mprefer-vector-width=512)
  set(common_flags -Wall -Wextra -fno-math-errno -fno-trapping-math -ffp-contract=fast)
  set(cold_flags -O1)  # for code whose compile time matters more than its run time
  if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
    # These are raised inside the vector intrinsics that Eigen wraps.
    list(APPEND common_flags -Wno-uninitialized -Wno-maybe-uninitialized -Wno-ignored-attributes)
    # Fewer garbage collections in the compiler (the unit is kB).
    list(APPEND common_flags --param=ggc-min-heapsize=700000)
  endif()
endif()
if(native_level MATCHES "^avx")
  set(flags_baseline ${cold_flags})  # only a fallback for copies on older processors
endif()
if(MODELROBUST_SANITIZE)
  set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=undefined)
  # ASan or the processor catches these faults too, and Eigen would be checked at every access.
  list(APPEND sanitizers -fno-sanitize=alignment,null,object-size,pointer-overflow,vptr)
  list(APPEND common_flags ${sanitizers} -O1 -g1 -UNDEBUG -fno-omit-frame-pointer)
endif()

file(GLOB_RECURSE core_sources CONFIGURE_DEPENDS cpp/*.cpp)
list(FILTER core_sources EXCLUDE REGEX "/cpu\\.cpp$")
foreach(source IN LISTS core_sources)
  cmake_path(GET source PARENT_PATH directory)
  cmake_path(GET directory FILENAME directory)
  set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${directory})
endforeach()
set(binding_sources ${core_sources})
list(FILTER binding_sources INCLUDE REGEX "/cpp/bindings/[^/]*$")
list(REMOVE_ITEM core_sources ${binding_sources})

# Each level is a whole module: within one, the linker could share code between levels.
foreach(level IN LISTS levels)
  if(NOT level IN_LIST all_levels)
    message(FATAL_ERROR "MODELROBUST_LEVELS has '${level}'; this platform has ${all_levels}")
  endif()
  set(core core_${level})
  add_library(${core} OBJECT ${core_sources})
  target_include_directories(${core} PUBLIC cpp)
  target_link_libraries(${core} PUBLIC Eigen3::Eigen Threads::Threads)
  target_compile_definitions(${core} PUBLIC EIGEN_DONT_PARALLELIZE)
  target_compile_options(${core} PUBLIC ${common_flags} ${flags_${level}})
  target_precompile_headers(${core} PRIVATE
    <Eigen/Core> <chrono> <condition_variable> <map> <memory> <optional> <random> <span> <thread>)

  # The core's objects are linked first, so their optimised copies of shared templates are kept.
  set(module _${level})
  pybind11_add_module(${module} NO_EXTRAS ${binding_sources})
  target_link_libraries(${module} PRIVATE ${core})
  target_compile_definitions(${module} PRIVATE MODULE_NAME=${module})
  target_compile_options(${module} PRIVATE ${cold_flags})
  target_link_options(${module} PRIVATE ${sanitizers})
  if(CMAKE_SYSTEM_NAME STREQUAL "Linux")
    target_link_options(${module} PRIVATE -Wl,--version-script=${CMAKE_SOURCE_DIR}/cpp/bindings/exports.map)
  endif()
  set_target_properties(${core} ${module} PROPERTIES
    UNITY_BUILD ${MODELROBUST_UNITY} UNITY_BUILD_MODE GROUP
    POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden)
  install(TARGETS ${module} DESTINATION modelrobust/_core)
endforeach()

pybind11_add_module(_cpu NO_EXTRAS cpp/bindings/cpu.cpp)
target_include_directories(_cpu PRIVATE cpp)
target_compile_options(_cpu PRIVATE ${cold_flags})
install(TARGETS _cpu DESTINATION modelrobust/_core)
