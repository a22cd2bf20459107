#pragma once

#include <functional>
#include <future>

#include "base/time.hpp"
#include "muster/text.hpp"

namespace muster {

/// Work on a disk or a mount that may never answer. It has a thread that is not joined, so it must own what it uses.
class BackgroundTask {
 public:
  /// `work` returns the problems that it has met. What it throws is one too.
  explicit BackgroundTask(std::function<Strings()> work);

  /// Its problems, or nothing if it is still not done after `patience`.
  [[nodiscard]] std::optional<Strings> result(Duration patience = 0s) const;

 private:
  std::shared_future<Strings> result_;
};

/// For work whose only problem is what it throws.
BackgroundTask start_in_background(std::function<void()> work);

}  // namespace muster
