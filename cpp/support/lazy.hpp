#pragma once

#include <memory>
#include <mutex>

namespace modelrobust {

// A value that is built on first use. Several threads may share it: nothing long runs under the
// lock, and if two threads build the value, the first result is kept.
template <class T>
class Lazy {
 public:
  // `make` returns a smart pointer to a T.
  template <class Make>
  const T& get(const Make& make) const {
    {
      const std::scoped_lock lock(mutex_);
      if (value_) return *value_;
    }
    std::shared_ptr<const T> made = make();
    const std::scoped_lock lock(mutex_);
    if (!value_) value_ = std::move(made);
    return *value_;
  }

 private:
  mutable std::mutex mutex_;
  mutable std::shared_ptr<const T> value_;
};

}  // namespace modelrobust
