#pragma once

#include <atomic>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

namespace modelrobust {

// The worker threads of one job. They start lazily and are joined with it, since a persistent pool
// would deadlock in a forked child. Between loops they spin briefly, because waking a core can take
// as long as a loop over a million rows.
class ThreadPool {
 public:
  ~ThreadPool();

  // Runs work(0) on this thread, and work(1), ..., work(worker_count) on the workers that wake
  // before it returns. Then waits for those, calling `on_wait` periodically. Neither may throw.
  void run(int worker_count, const std::function<void(int)>& work,
           const std::function<void()>& on_wait);

 private:
  void run_worker(int worker_index);

  std::vector<std::thread> threads_;
  std::mutex mutex_;
  std::condition_variable changed_;
  // Written only while mutex_ is locked.
  const std::function<void(int)>* work_ = nullptr;
  int worker_count_ = 0;
  bool shutdown_ = false;
  std::atomic<unsigned> generation_ = 0;
  std::atomic<int> active_count_ = 0;
};

}  // namespace modelrobust
