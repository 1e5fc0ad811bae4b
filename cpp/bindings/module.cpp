#include "bindings/convert.hpp"

// MODULE_NAME is the vector level's: the build makes this module once for each.
PYBIND11_MODULE(MODULE_NAME, module) {
  modelrobust::bindings::bind_fit(module);
  modelrobust::bindings::bind_fits(module);
  modelrobust::bindings::bind_gp_likelihood(module);
}
