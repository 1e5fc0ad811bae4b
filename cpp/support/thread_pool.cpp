#include "support/thread_pool.hpp"

#include <chrono>
#include <system_error>

namespace modelrobust {
namespace {

constexpr auto kSpinDuration = std::chrono::milliseconds(2);
constexpr auto kWaitTimeout = std::chrono::milliseconds(100);

template <class Condition>
void spin_until(const Condition& is_ready) {
  const auto end = std::chrono::steady_clock::now() + kSpinDuration;
  while (!is_ready() && std::chrono::steady_clock::now() < end) std::this_thread::yield();
}

}  // namespace

ThreadPool::~ThreadPool() {
  if (threads_.empty()) return;
  {
    const std::scoped_lock lock(mutex_);
    shutdown_ = true;
    ++generation_;
  }
  changed_.notify_all();
  for (std::thread& thread : threads_) thread.join();
}

void ThreadPool::run_worker(int worker_index) {
  for (unsigned last_generation = 0;;) {
    const auto is_new = [&] { return generation_ != last_generation; };
    spin_until(is_new);
    std::unique_lock lock(mutex_);
    changed_.wait(lock, is_new);
    last_generation = generation_;
    if (shutdown_) return;
    if (work_ == nullptr || worker_index > worker_count_) continue;
    const auto& work = *work_;
    ++active_count_;
    lock.unlock();
    work(worker_index);
    lock.lock();
    if (--active_count_ == 0) changed_.notify_all();
  }
}

void ThreadPool::run(int worker_count, const std::function<void(int)>& work,
                     const std::function<void()>& on_wait) {
  try {
    while (std::ssize(threads_) < worker_count) {
      threads_.emplace_back(&ThreadPool::run_worker, this, int(threads_.size()) + 1);
    }
  } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): continue with fewer threads
  }
  std::unique_lock lock(mutex_);
  work_ = &work;
  worker_count_ = worker_count;
  ++generation_;
  lock.unlock();
  changed_.notify_all();
  work(0);

  const auto is_idle = [&] { return active_count_ == 0; };
  spin_until(is_idle);
  lock.lock();
  work_ = nullptr;
  while (!changed_.wait_for(lock, kWaitTimeout, is_idle)) {
    lock.unlock();
    on_wait();
    lock.lock();
  }
}

}  // namespace modelrobust
