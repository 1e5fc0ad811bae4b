#pragma once

#include <atomic>
#include <chrono>
#include <functional>

#include "support/thread_pool.hpp"
#include "support/types.hpp"

namespace modelrobust {

// The threads, progress and cancellation state of one API call. It applies to everything that the
// constructing thread runs during its lifetime.
class Job {
 public:
  // `poll` receives the completed fraction, on the constructing thread, and cancels the job by
  // throwing.
  Job(int threads, std::function<void(double)> poll);
  ~Job();

 private:
  friend class ProgressScope;
  friend void throw_if_cancelled();
  friend void run_tasks(Index count, double nanoseconds, const std::function<void(Index)>& task);

  int thread_count_;
  std::function<void(double)> poll_;
  std::chrono::steady_clock::time_point next_poll_;
  std::atomic<bool> cancelled_ = false;
  double progress_ = 0;   // completed fraction of the job
  double scope_end_ = 1;  // progress at the end of the innermost ProgressScope
  Job* outer_;
  ThreadPool thread_pool_;
};

// A part of the job, expected to take `fraction` of the remainder of the enclosing scope.
class ProgressScope {
 public:
  explicit ProgressScope(double fraction);
  ~ProgressScope();
  ProgressScope(const ProgressScope&) = delete;
  ProgressScope& operator=(const ProgressScope&) = delete;

 private:
  Job* job_;
  double outer_end_ = 1;
};

// Throws if the job was cancelled. Long serial loops call it.
void throw_if_cancelled();

// Runs task(0), ..., task(count - 1), on the job's threads if the estimated total time in
// `nanoseconds` amortises their start. Nested calls run serially.
void run_tasks(Index count, double nanoseconds, const std::function<void(Index)>& task);

}  // namespace modelrobust
