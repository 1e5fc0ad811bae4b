#include "support/job.hpp"

#include <algorithm>
#include <exception>
#include <mutex>
#include <utility>

namespace modelrobust {
namespace {

using Clock = std::chrono::steady_clock;
constexpr struct JobOptions {
  std::chrono::milliseconds poll_interval{100};  // between callbacks
  double min_thread_nanoseconds = 1e5;           // work per thread that amortises its start
  double min_progress_nanoseconds = 2e8;         // shorter loops do not report progress
} kJob;

struct JobCancelled : std::exception {};

struct alignas(64) TaskRange {
  std::atomic<Index> next;
  Index end;
};

struct ThreadState {
  Job* job = nullptr;
  bool is_caller = false;
  bool in_task = false;
};
thread_local ThreadState thread_state;

}  // namespace

Job::Job(int threads, std::function<void(double)> poll)
    : thread_count_(threads),
      poll_(std::move(poll)),
      next_poll_(Clock::now() + kJob.poll_interval),
      outer_(thread_state.job) {
  thread_state = {this, true, false};
}

Job::~Job() { thread_state = {outer_, outer_ != nullptr, false}; }

ProgressScope::ProgressScope(double fraction)
    : job_(thread_state.in_task ? nullptr : thread_state.job) {
  if (job_ == nullptr) return;
  outer_end_ = job_->scope_end_;
  job_->scope_end_ = job_->progress_ + fraction * (outer_end_ - job_->progress_);
}

ProgressScope::~ProgressScope() {
  if (job_ != nullptr) job_->progress_ = std::exchange(job_->scope_end_, outer_end_);
}

void throw_if_cancelled() {
  Job* job = thread_state.job;
  if (job == nullptr) return;
  if (job->cancelled_.load(std::memory_order_relaxed)) throw JobCancelled();
  if (!thread_state.is_caller || Clock::now() < job->next_poll_) return;
  job->poll_(job->progress_);
  job->next_poll_ = Clock::now() + kJob.poll_interval;
}

void run_tasks(Index count, double nanoseconds, const std::function<void(Index)>& task) {
  Job* job = thread_state.job;
  const bool is_short = nanoseconds < kJob.min_thread_nanoseconds;
  if (is_short || job == nullptr || thread_state.in_task || count == 1) {
    for (Index i = 0; i < count; ++i) {
      if (!is_short) throw_if_cancelled();
      task(i);
    }
    return;
  }

  const double start = job->progress_;
  const double extent =
      nanoseconds < kJob.min_progress_nanoseconds ? 0 : 0.9 * (job->scope_end_ - start);
  std::mutex mutex;
  std::exception_ptr failure;
  const auto run_guarded = [&](const auto& action) {
    try {
      action();
    } catch (...) {
      const std::scoped_lock lock(mutex);
      if (!failure) failure = std::current_exception();
      job->cancelled_ = true;
    }
  };

  // Each thread starts on its own task range, the same in every loop, so that those rows stay in
  // its cache. Then it steals tasks from the other ranges.
  const auto threads = int(std::min(
      {double(job->thread_count_), double(count), nanoseconds / kJob.min_thread_nanoseconds}));
  std::vector<TaskRange> ranges(threads);
  for (int k = 0; k < threads; ++k) {
    ranges[k].next = count * k / threads;
    ranges[k].end = count * (k + 1) / threads;
  }
  std::atomic<Index> started_count = 0;
  const auto run_ranges = [&](int thread) {
    for (int k = 0; k < threads; ++k) {
      TaskRange& range = ranges[(thread + k) % threads];
      for (Index i = range.next++; i < range.end; i = range.next++) {
        const double fraction = extent > 0 ? double(started_count++) / double(count) : 0;
        if (thread_state.is_caller) job->progress_ = start + extent * fraction;
        throw_if_cancelled();
        task(i);
      }
    }
  };
  const auto work = [&](int thread) {
    if (thread > 0) thread_state.job = job;
    thread_state.in_task = true;
    run_guarded([&] { run_ranges(thread); });
    thread_state.in_task = false;
  };
  if (threads == 1) {
    work(0);
  } else {
    job->thread_pool_.run(threads - 1, std::cref(work), [&] { run_guarded(throw_if_cancelled); });
  }
  if (failure) {
    job->cancelled_ = false;  // the exception propagates the cancellation
    std::rethrow_exception(failure);
  }
}

}  // namespace modelrobust
