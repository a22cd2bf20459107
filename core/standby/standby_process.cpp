#include "standby/standby_process.hpp"

#include <csignal>

#include "base/socket_pair.hpp"
#include "process/child.hpp"
#include "process/process_tree.hpp"

namespace muster {
namespace {

// A worker that dies of an exception imports a few small modules in order to print it.
constexpr Duration brief_import = 200ms;
constexpr Duration time_to_settle = 1s;

std::string as_list(const Strings& items) {
  std::string bytes;
  for (const std::string& item : items) bytes += item + '\0';
  return bytes + '\0';
}

Strings changes_between(const Environment& before, const Environment& after) {
  Strings changes;
  for (const auto& [name, value] : after) {
    if (!before.contains(name) || before.at(name) != value) changes.push_back(cat(name, '=', value));
  }
  for (const auto& [name, value] : before) {
    if (!after.contains(name)) changes.push_back(name);
  }
  return changes;
}

}  // namespace

StandbyProcess::StandbyProcess(Supervisor& supervisor, Command command, const fs::path& record, const Strings& withheld,
                               std::function<void(const std::string&)> unfit)
    : supervisor_(supervisor), command_(std::move(command)), unfit_(std::move(unfit)) {
  SocketPair sockets(SOCK_NONBLOCK);
  Command held = command_;
  held.inherited_fd = sockets.theirs.get();
  held.env["MUSTER_STANDBY"] = cat(sockets.theirs.get());
  spawned_ = Child::spawn_below(supervisor, held);
  supervisor.on_exit_of(pid(), [this](Exit exit) {
    ending_ = "it " + exit.text();
    spawned_.reset();
  });

  const auto consume = [this](std::string_view& received) {
    const std::size_t end = received.find('\n');
    if (end == std::string_view::npos) return;
    hear(received.substr(0, end));
    received.remove_prefix(end + 1);
  };
  control_.emplace(supervisor.loop(), std::move(sockets.ours), consume, [](const std::string& /*reason*/) {});
  Strings briefing = withheld;
  briefing.insert(briefing.begin(), record);
  control_->send(as_list(briefing));
}

StandbyProcess::~StandbyProcess() { dismiss(); }

void StandbyProcess::dismiss() {
  if (!spawned_) return;
  supervisor_.forget(pid());
  ::kill(-pid(), SIGKILL);
  ::kill(pid(), SIGKILL);  // It may not have made its group yet.
  spawned_.reset();
}

void StandbyProcess::hear(std::string_view line) {
  const std::string_view word = line.substr(0, line.find(' '));
  const std::string rest(trim(line.substr(word.size())));
  changed_ = Clock::now();
  is_busy_ = word == "busy";
  if (word == "ready") modules_ = static_cast<int>(parse_integer(rest).value_or(0));
  if (word != "unfit") return;
  ending_ = rest;
  dismiss();
  unfit_(rest);
}

std::string StandbyProcess::obstacle(const Command& command) const {
  if (!spawned_) return ending_;
  const std::optional<ProcessInfo> info = process_info(pid());
  if (info && info->has_ended()) return "it " + Exit::from_wait_status(info->wait_status).text();
  if (info && info->state == 'T') return "it has been stopped";
  if (modules_ == 0 || (is_busy_ && Clock::now() - changed_ > brief_import)) return "it is not ready yet";
  if (command.argv != command_.argv) return "the worker's command has changed";
  return "";
}

Spawned StandbyProcess::release(const Command& command) {
  control_->send(as_list(changes_between(command_.env, command.env)));
  supervisor_.forget(pid());
  return *std::exchange(spawned_, std::nullopt);
}

// The pages of its libraries are shared with the worker.
std::int64_t StandbyProcess::private_bytes() const {
  constexpr std::int64_t kibibyte = 1024;
  const Strings words = split(read_file(cat("/proc/", pid(), "/status")).value_or(""), " \t\n");
  const auto key = std::ranges::find(words, "RssAnon:");
  return std::distance(key, words.end()) > 1 ? parse_integer(*(key + 1)).value_or(0) * kibibyte : 0;
}

bool StandbyProcess::has_settled() const { return !is_busy_ && Clock::now() - changed_ >= time_to_settle; }

}  // namespace muster
