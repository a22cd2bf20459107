#include "watch/collective_counts.hpp"

#include <sys/socket.h>

#include <thread>

#include "base/format.hpp"
#include "base/parse_json.hpp"
#include "io/network.hpp"
#include "process/capture.hpp"

namespace muster {
namespace {

std::int64_t integer_of(const Json& value) {
  return std::clamp<std::int64_t>(parse_integer(value.text()).value_or(0), 0, std::int64_t{1} << 50U);
}

// {"communicators": [{"hash": "0x5e", "ranks": [{"host": "10.0.0.2", "pid": 41, "collective_counts": {"AllReduce":
// 6}}]}]}
std::vector<MonitoredProcess> read_monitor(const Endpoint& monitor) {
  constexpr std::string_view question = "SET FORMAT json\nTIMEOUT 1\nSTATUS\n";
  constexpr std::size_t largest_answer = std::size_t{64} << 20U;
  std::vector<MonitoredProcess> processes;
  try {
    const Fd socket = connect_loopback(monitor);
    if (::send(socket.get(), question.data(), question.size(), MSG_NOSIGNAL) < 0) return {};
    const std::string answer = read_until_closed(socket, 800ms).value_or("");
    const Json status = parse_json(answer.substr(std::min(answer.find('{'), answer.size())), largest_answer);
    for (const Json& communicator : status["communicators"].items()) {
      for (const Json& rank : communicator["ranks"].items()) {
        GroupProgress progress{.group = communicator["hash"].text(), .operation = "NCCL's collective"};
        for (const Json& count : rank["collective_counts"].items()) progress.entered += integer_of(count);
        processes.push_back({rank["host"].text(), static_cast<int>(integer_of(rank["pid"])), progress});
      }
    }
  } catch (const Error&) {
    return {};  // Nothing listens, or an NCCL before 2.28.7 does, which has no JSON.
  }
  return processes;
}

Fd ask_hook(const fs::path& socket, char question) {
  try {
    Fd hook = connect_unix(socket, Blocking::no);
    if (::send(hook.get(), &question, 1, MSG_NOSIGNAL) == 1) return hook;
  } catch (const Error&) {
    return {};  // The process has ended, or has not taken the earlier requests yet.
  }
  return {};
}

}  // namespace

PulseRequest::PulseRequest(const fs::path& socket) : socket_(ask_hook(socket, 'p')) {}

std::optional<std::int64_t> PulseRequest::answer() const {
  std::int64_t count = 0;
  const bool is_pending = ::recv(socket_.get(), &count, sizeof count, MSG_DONTWAIT) < 0 && errno == EAGAIN;
  if (is_pending) return std::nullopt;
  return count;
}

CountsRequest::CountsRequest(const fs::path& socket) {
  if (!socket.empty()) socket_ = ask_hook(socket, 'c');
}

// {"exception": "", "groups": [{"group": "0", "entered": 6, "waits_in": 6, "operation": "all-reduce", "sizes": "[[8]]",
//  "precedent": true, "ms": 900, "timeout_ms": 600000}]}
CountsRequest::Answer CountsRequest::answer(Clock::time_point deadline) const {
  if (!socket_) return {};
  const Duration left = std::max(10ms, std::chrono::ceil<Duration>(deadline - Clock::now()));
  const Json told = parse_json_or_null(read_until_closed(socket_, left).value_or(""));
  std::vector<GroupProgress> counts;
  for (const Json& group : told["groups"].items()) {
    counts.push_back({.group = group["group"].text(),
                      .entered = integer_of(group["entered"]),
                      .waits_in = integer_of(group["waits_in"]),
                      .operation = printable(group["operation"].text()),
                      .sizes = printable(group["sizes"].text()),
                      .has_precedent = group["precedent"].text() == "true",
                      .waited = Duration(integer_of(group["ms"])),
                      .timeout = Duration(integer_of(group["timeout_ms"]))});
  }
  return {counts, told["exception"].text()};
}

// NCCL counts what was launched, and not what has finished. So a rank is known to wait only if another is behind it.
std::vector<MonitoredProcess> ask_nccl_monitor(const Endpoint& monitor) {
  const std::vector<MonitoredProcess> before = read_monitor(monitor);
  if (before.empty()) return {};
  std::this_thread::sleep_for(400ms);
  std::vector<MonitoredProcess> processes = read_monitor(monitor);
  const auto count = [](const MonitoredProcess& process) { return process.progress.entered; };
  if (!std::ranges::equal(before, processes, {}, count, count)) return {};

  std::map<std::string, std::int64_t> lowest;
  for (const MonitoredProcess& process : processes) {
    std::int64_t& least = lowest.try_emplace(process.progress.group, count(process)).first->second;
    least = std::min(least, count(process));
  }
  for (MonitoredProcess& process : processes) {
    const std::int64_t least = lowest.at(process.progress.group);
    if (count(process) > least) process.progress.waits_in = least + 1;
  }
  return processes;
}

}  // namespace muster
