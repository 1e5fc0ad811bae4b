// A module of its own, built for any processor: it says which of the others can be loaded.
#include <pybind11/pybind11.h>

#include "support/vector_level.hpp"

PYBIND11_MODULE(_cpu, module) { module.def("highest_level", &modelrobust::cpu::get_highest_level); }
