#pragma once

#include <condition_variable>
#include <memory>
#include <mutex>

#include "base/thread.hpp"
#include "base/time.hpp"

namespace muster {

/// A thread that keeps some findings up to date, until this is destroyed. The job goes on if it cannot be started.
template <class Findings>
class Watcher {
 public:
  /// What the thread and its owner share.
  struct Shared {
    /// Returns false if the thread is to end.
    bool pause_until(Clock::time_point time) {
      std::unique_lock lock(mutex);
      return !changed.wait_until(lock, time, [this] { return is_over; });
    }

    std::mutex mutex;
    std::condition_variable changed;
    bool is_over = false;
    Findings findings;
  };

  explicit Watcher(std::function<void(Shared&)> work) {
    start_optional_thread([work = std::move(work), shared = shared_] { work(*shared); });
  }
  Watcher(const Watcher&) = delete;
  Watcher& operator=(const Watcher&) = delete;
  ~Watcher() {
    const std::scoped_lock lock(shared_->mutex);
    shared_->is_over = true;
    shared_->changed.notify_one();
  }

  auto read(const auto& take) const {
    const std::scoped_lock lock(shared_->mutex);
    return take(shared_->findings);
  }

 private:
  std::shared_ptr<Shared> shared_ = std::make_shared<Shared>();
};

}  // namespace muster
