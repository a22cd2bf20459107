// Core's threads are never joined, since any of them may be stuck on a mount when the process has to exit. So each must
// own all that it uses.
#pragma once

#include <functional>
#include <thread>

#include "muster/error.hpp"

namespace muster {

/// Throws an Error if none can be started, as at a limit on processes.
inline std::thread::native_handle_type start_thread(std::function<void()> work) {
  try {
    std::thread thread(std::move(work));
    const auto handle = thread.native_handle();
    thread.detach();
    return handle;
  } catch (const std::system_error& error) {
    throw failure("cannot start a thread: ", error.what());
  }
}

/// For work that a job can do without, and that must never end it. An exception ends only the thread. Returns false if
/// none could be started.
inline bool start_optional_thread(std::function<void()> work) {
  try {
    start_thread([work = std::move(work)] {
      try {
        work();
      } catch (const std::exception&) {
        return;
      }
    });
    return true;
  } catch (const Error&) {
    return false;
  }
}

}  // namespace muster
