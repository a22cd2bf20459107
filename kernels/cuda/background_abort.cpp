#include "cuda/background_abort.hpp"

#include <unistd.h>

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <future>
#include <memory>
#include <thread>

namespace muster::backend::cuda {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::chrono::seconds time_to_abort{10};

struct RunningAbort {
  std::future<void> finished;
  Clock::time_point deadline;
};

void await_abort(int exit_status, void* argument) {
  const std::unique_ptr<RunningAbort> running(static_cast<RunningAbort*>(argument));
  std::fflush(nullptr);
  if (running->finished.wait_until(running->deadline) != std::future_status::ready) ::_exit(exit_status);
}

}  // namespace

void abort_in_background(std::function<void()> abort) {
  std::packaged_task<void()> task(std::move(abort));
  auto running = std::make_unique<RunningAbort>(RunningAbort{task.get_future(), Clock::now() + time_to_abort});
  std::thread(std::move(task)).detach();
  // Exit handlers run in reverse order, so this one comes before the runtime's.
  ::on_exit(await_abort, running.release());
}

}  // namespace muster::backend::cuda
