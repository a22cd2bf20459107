#include "job/prober.hpp"

#include <csignal>

#include "base/format.hpp"
#include "base/library.hpp"
#include "base/socket_pair.hpp"
#include "io/stream.hpp"
#include "preflight/probe_channel.hpp"
#include "process/capture.hpp"

namespace muster {

// Its reading is passed on only once it has exited, since until then it may keep the next process off its GPU.
class Prober::Process {
 public:
  /// Throws if it cannot be started.
  Process(Supervisor& supervisor, const Environment& env, preflight::Request request, const TellLeader& tell)
      : supervisor_(supervisor), request_(std::move(request)), tell_(tell) {
    SocketPair sockets;
    // A scheduler's signal to every process of the job must not pass for a failure of the device.
    spawned_ = spawn({.argv = {own_executable(), "probe", cat(sockets.theirs.get())},
                      .env = env,
                      .inherited_fd = sockets.theirs.get(),
                      .ignored_signals = {SIGTERM, SIGINT, SIGHUP, SIGUSR1, SIGUSR2}});
    supervisor_.on_exit_of(spawned_.pid, [this](Exit exit) { exited(exit); });
    stream_.emplace(
        supervisor_.loop(), std::move(sockets.ours), [this](std::string_view& bytes) { receive(bytes); },
        [this](const std::string& /*reason*/) { closed(); });
    stream_->send(wire::encode(request_));
    stream_->end_when_sent();
  }
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process() {
    if (!exit_) {
      ::kill(-spawned_.pid, SIGKILL);
      supervisor_.forget(spawned_.pid);
    }
    std::error_code ignored;
    fs::remove(request_.log_file, ignored);
  }

  [[nodiscard]] std::uint64_t probe() const { return request_.task.probe; }
  [[nodiscard]] pid_t pid() const { return spawned_.pid; }
  [[nodiscard]] bool is_over() const { return exit_ && is_closed_; }

 private:
  void receive(std::string_view& bytes) {
    constexpr std::size_t longest_answer = 1 << 16;
    const std::optional<std::string_view> frame = wire::unframe(bytes, longest_answer);
    if (!frame) return;
    const auto answer = wire::decode<preflight::Answer>(*frame);
    if (const auto* meeting = std::get_if<std::string>(&answer)) {
      tell_(message::Probed{.probe = probe(), .rank = request_.task.rank, .meeting = *meeting});
    } else {
      reading_ = std::get<preflight::Reading>(answer);
    }
  }

  void exited(Exit exit) {
    exit_ = exit;
    if (is_over()) report(exit);
  }

  void closed() {
    is_closed_ = true;
    if (exit_) report(*exit_);
  }

  void report(Exit exit) {
    if (!reading_) {
      reading_ = {.fault = preflight::Fault::error, .error = "its test " + exit.text()};
      const Strings lines = split(read_until_closed(spawned_.err, 100ms).value_or(""), "\n");
      if (!lines.empty()) reading_->error += cat(" (", excerpt(lines.back()), ')');
    }
    tell_(message::Probed{.probe = probe(), .rank = request_.task.rank, .reading = *reading_});
  }

  Supervisor& supervisor_;
  preflight::Request request_;
  const TellLeader& tell_;
  Spawned spawned_;
  std::optional<Stream> stream_;
  std::optional<preflight::Reading> reading_;
  std::optional<Exit> exit_;
  bool is_closed_ = false;
};

Prober::Prober(const RoundContext& context, std::shared_ptr<const Roster> roster, TellLeader tell_leader)
    : context_(context), roster_(std::move(roster)), tell_leader_(std::move(tell_leader)) {}

Prober::~Prober() = default;

void Prober::run(const preflight::Task& task) {
  const JobSetup& setup = context_.setup;
  const Member* first = roster_->find(task.first);
  if (first == nullptr || roster_->find(setup.topology.replica) == nullptr) return;
  std::erase_if(processes_, [](const Process& process) { return process.is_over(); });

  preflight::Request request{task, first->address,
                             context_.scratch / cat("probe-", task.probe, '-', task.rank, ".log")};
  if (task.gpu != preflight::cpu) request.task.gpu = setup.topology.device.value_or(task.gpu);
  // It gets the variables that the workers will, so that it finds the network that they will.
  const Environment env = setup.options.programs.plain_environment(setup.plan_input(*roster_, context_.scratch));
  try {
    processes_.emplace_back(context_.supervisor, env, std::move(request), tell_leader_);
  } catch (const Error& error) {
    const preflight::Reading reading{.fault = preflight::Fault::error, .error = error.what()};
    tell_leader_(message::Probed{.probe = task.probe, .rank = task.rank, .reading = reading});
  }
}

void Prober::stop(std::uint64_t probe) {
  std::erase_if(processes_, [probe](const Process& process) { return process.probe() == probe; });
}

std::set<pid_t> Prober::sessions() const {
  std::set<pid_t> sessions;
  for (const Process& process : processes_) {
    if (!process.is_over()) sessions.insert(process.pid());
  }
  return sessions;
}

}  // namespace muster
