#pragma once

#include "selection/gp_solver.hpp"

// The second stage on large data: local kriging of what the inducing points leave.
namespace modelrobust::gp {

// Searches blocks of neighbouring sites. If their residuals are correlated, sets the process's
// local hyperparameters and returns true.
bool select_local_hyperparameters(const Task& task, Solution& solution);

void fit_local_experts(Task& task, Solution& solution);

}  // namespace modelrobust::gp
