#include "status/status_client.hpp"

#include <sys/stat.h>

#include "io/network.hpp"
#include "process/process_tree.hpp"
#include "process/spawn.hpp"
#include "status/status_server.hpp"

namespace muster {
namespace {

constexpr Duration time_to_greet = 250ms;
constexpr Duration time_in_all = 1850ms;
constexpr std::size_t largest_status = std::size_t{256} << 20U;

struct Candidate {
  ProcessInfo supervisor;
  fs::path socket;
  std::unique_ptr<Stream> stream;
  Strings identity;
};

// A supervisor is a fork that leads a session, and keeps its scratch folder open. The way through /proc works whatever
// TMPDIR, mounts and network the job has.
std::optional<fs::path> socket_of(const ProcessInfo& process) {
  struct stat owner{};
  const fs::path folder = cat("/proc/", process.pid);
  if (!process.is_fork || process.session != process.pid || ::stat(folder.c_str(), &owner) != 0 ||
      owner.st_uid != ::geteuid())
    return std::nullopt;
  for (const fs::path& link : entries_like(folder / "fd", "*")) {
    std::error_code gone;
    const bool is_scratch = fs::read_symlink(link, gone).filename().native().starts_with("muster-");
    if (is_scratch && fs::is_socket(link / status_socket, gone)) return link / status_socket;
  }
  return std::nullopt;
}

class StatusClient {
 public:
  StatusClient(pid_t pid, Strings request) : pid_(pid), request_(std::move(request)) {}

  std::string ask() {
    const Subscription deadline = loop_.after(time_in_all, [this] { loop_.stop(); });
    for (const pid_t pid : all_pids()) consider(pid);
    if (candidates_.empty()) {
      throw NoJob(cat("no job of this user's is running on this machine", pid_ == 0 ? "" : cat(" with pid ", pid_)));
    }
    // A replica that is slow to greet is passed over only if another has greeted.
    const Subscription greeting = loop_.every(time_to_greet, [this] { choose(); });
    loop_.run();
    if (answer_) return *answer_;
    throw Error(exit_status::unavailable,
                cat("the job's replica on this machine (pid ", candidates_.begin()->second.supervisor.parent,
                    ") did not answer; it is suspended or frozen, or has just ended"));
  }

  /// Call it after ask().
  [[nodiscard]] std::vector<fs::path> sockets_of_job() const {
    std::vector<fs::path> sockets;
    for (const auto& [pid, candidate] : candidates_) {
      if (!candidate.identity.empty()) sockets.push_back(candidate.socket);
    }
    return sockets;
  }

 private:
  void consider(pid_t pid) {
    const auto process = process_info(pid);
    const auto socket = process ? socket_of(*process) : std::nullopt;
    if (!socket || (pid_ != 0 && !is_at_or_below(pid, pid_) && !is_at_or_below(pid_, pid))) return;
    Candidate& candidate = candidates_[pid];
    candidate.supervisor = *process;
    candidate.socket = *socket;
    try {
      candidate.stream = std::make_unique<Stream>(
          loop_, connect_unix(*socket, Blocking::no),
          [this, &candidate](std::string_view& received) { consume(candidate, received); },
          [this, &candidate](const std::string& /*reason*/) {
            if (&candidate == chosen_) loop_.stop();
          });
      candidate.stream->send(wire::frame(Strings{"who"}));
    } catch (const Error&) {
      return;  // It has just ended, and counts as one that does not answer.
    }
  }

  void consume(Candidate& candidate, std::string_view& received) {
    const auto bytes = wire::unframe(received, largest_status);
    const Strings words = bytes ? wire::decode<Strings>(*bytes) : Strings{};
    if (words.empty()) return;
    if (&candidate == chosen_) {
      answer_ = words.front();
      loop_.stop();
      return;
    }
    candidate.identity = words;
    ++greeted_;
    if (greeted_ == candidates_.size()) loop_.post([this] { choose(); });
  }

  void choose() {
    std::map<std::string, Candidate*> by_job;
    for (auto& [pid, candidate] : candidates_) {
      if (!candidate.identity.empty()) by_job.try_emplace(candidate.identity.front(), &candidate);
    }
    if (chosen_ != nullptr || by_job.empty()) return;
    if (by_job.size() > 1) {
      std::vector<pid_t> pids;
      for (const auto& [job, candidate] : by_job) pids.push_back(candidate->supervisor.parent);
      throw usage_error(by_job.size(), " jobs are running on this machine; choose one with --pid ",
                        join(pids, " or --pid "));
    }
    chosen_ = by_job.begin()->second;
    chosen_->stream->send(wire::frame(request_));
  }

  pid_t pid_;
  Strings request_;
  EventLoop loop_;
  std::map<pid_t, Candidate> candidates_;
  std::size_t greeted_ = 0;
  Candidate* chosen_ = nullptr;
  std::optional<std::string> answer_;
};

}  // namespace

std::string ask_for_status(pid_t pid, bool as_json, bool with_stacks) {
  raise_open_file_limit();
  return StatusClient(pid, {"status", as_json ? "json" : "text", with_stacks ? "stacks" : "states"}).ask();
}

std::vector<fs::path> find_replicas(pid_t pid) {
  raise_open_file_limit();
  StatusClient client(pid, {"who"});
  client.ask();
  return client.sockets_of_job();
}

}  // namespace muster
