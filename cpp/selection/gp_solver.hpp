#pragma once

#include "selection/gp_task.hpp"
#include "smoothers/gp/process.hpp"

namespace modelrobust::gp {

// A process whose basis and hyperparameters are chosen, and then its fit.
struct Solution {
  Process process;
  OutlierRule rule;
  double mixing = 1;     // the factor that the smooth's variances already hold
  Vector site_values{};  // the process's mean
  // Without a smooth: the probability that there is one, times the variance that it would explain.
  double omitted_variance = 0;
};

// Fits the process as it is. The task's sample gets the robust weights, here and below.
void solve_given(Task& task, Solution& solution);

// Selects the transforms, the hyperparameters and, unless it is given, the mixing, and fits.
Solution solve_automatically(Task& task, std::optional<double> mixing);

// The mean of a process at the task's sites.
Vector predict_sites(const Task& task, const Process& process);

}  // namespace modelrobust::gp
