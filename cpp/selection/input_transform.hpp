#pragma once

#include "support/types.hpp"

namespace modelrobust {

// The smallest positive value, or 0 if there is none or a value is negative.
double find_log_floor(const VectorView& values);

// Whether the logarithm spreads a column's values clearly more evenly, as it does doses.
bool is_log_candidate(Vector sample, double floor);

// Marks the rows that a gap separates from the bulk of the others, in units of each variable's
// median deviation over `sample_rows`.
void mark_remote_rows(const MatrixView& columns, const Indices& variables, const Vector& log_floors,
                      const Indices& sample_rows, std::vector<bool>& is_remote);

}  // namespace modelrobust
