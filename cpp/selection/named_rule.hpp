#pragma once

#include "solvers/problem.hpp"

namespace modelrobust {

// Completes the tuning by a named criterion, as the source does: the bandwidth by the criterion of
// the smoother alone on the vector that it smooths, then the mixing by that of the whole fit.
// `tuning` comes with what the spec fixes.
Tuning select_by_criterion(const Problem& problem, Criterion criterion, Tuning tuning);

}  // namespace modelrobust
