#include "process/capture.hpp"

#include <poll.h>
#include <sys/wait.h>

#include <array>
#include <csignal>
#include <thread>

namespace muster {
namespace {

// Returns whether all were closed in time.
bool drain(std::vector<pollfd> sources, const std::vector<std::string*>& texts, Clock::time_point deadline) {
  constexpr std::size_t most_kept = std::size_t{4} << 20U;
  std::array<char, 16384> chunk{};
  while (std::ranges::any_of(sources, [](const pollfd& source) { return source.fd >= 0; })) {
    const auto left = std::chrono::ceil<Duration>(deadline - Clock::now());
    if (left <= 0ms) return false;
    if (::poll(sources.data(), sources.size(), static_cast<int>(left.count())) <= 0) continue;
    for (std::size_t at = 0; at < sources.size(); ++at) {
      if (sources[at].revents == 0) continue;
      const ssize_t count = ::read(sources[at].fd, chunk.data(), chunk.size());
      if (count <= 0) sources[at].fd = -1;
      if (count > 0 && texts[at]->size() < most_kept) texts[at]->append(chunk.data(), static_cast<std::size_t>(count));
    }
  }
  return true;
}

}  // namespace

Captured capture(const Command& command, Duration timeout) {
  const auto deadline = Clock::now() + timeout;
  Spawned child;
  try {
    child = spawn(command);
  } catch (const Error& error) {
    return {error.status(), "", error.what()};
  }
  Captured done;
  drain({{child.out.get(), POLLIN, 0}, {child.err.get(), POLLIN, 0}}, {&done.output, &done.errors}, deadline);
  int wait_status = 0;
  while (::waitpid(child.pid, &wait_status, WNOHANG) == 0) {
    if (Clock::now() >= deadline && done.status == 0) {
      done.status = exit_status::hung;
      ::kill(-child.pid, SIGKILL);
    }
    if (Clock::now() >= deadline + 1s) break;  // A process that waits for a dead mount cannot even be killed.
    std::this_thread::sleep_for(200us);
  }
  if (done.status == 0) done.status = Exit::from_wait_status(wait_status).status();
  return done;
}

std::optional<std::string> read_until_closed(const Fd& fd, Duration timeout) {
  std::string text;
  return drain({{fd.get(), POLLIN, 0}}, {&text}, Clock::now() + timeout) ? std::optional(text) : std::nullopt;
}

}  // namespace muster
