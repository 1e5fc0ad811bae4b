#pragma once

#include "solvers/training_data.hpp"

namespace modelrobust {

// Decides which rows a fit can use, writes that to `status`, and finds their scaling.
// `weights` may be empty. Throws FitFailure.
ColumnScaling screen_rows(const Spec& spec, const MatrixView& columns, const VectorView& y,
                          const VectorView& weights, std::span<RowStatus> status);

// The indices of the smoothing variables that are constant, or an earlier one in other units. They
// would change the bandwidths' meaning and nothing else. One variable is always left.
Indices find_redundant_variables(const Spec& spec, const MatrixView& columns,
                                 std::span<const RowStatus> status, const ColumnScaling& scaling);

// Throws FitFailure if the squares of a finite response would overflow or vanish.
void check_response_size(const VectorView& y);

}  // namespace modelrobust
