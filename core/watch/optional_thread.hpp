#pragma once

#include <functional>
#include <thread>

namespace muster {

/// For work that a job can do without, and that must never end it. The thread is not joined, since it may be stuck in a
/// read, and an exception ends only the thread. Returns false if none could be started, as at a limit on processes.
inline bool start_optional_thread(std::function<void()> work) {
  const auto guarded = [work = std::move(work)] {
    try {
      work();
    } catch (const std::exception&) {
      return;
    }
  };
  try {
    std::thread(guarded).detach();
    return true;
  } catch (const std::system_error&) {
    return false;
  }
}

}  // namespace muster
