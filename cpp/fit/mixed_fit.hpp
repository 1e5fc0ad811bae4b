#pragma once

#include "fit/stored_fit.hpp"

namespace modelrobust {

// Whether a MixedFitter fitted an error structure, rather than pass the response on.
bool has_error_structure(const FitRecord& record);

// The model part of its predictions includes the effects of the levels that it has seen.
std::unique_ptr<const StoredFit> make_mixed_fit(FitRecord record);

}  // namespace modelrobust
