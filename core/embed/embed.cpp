#include <sys/wait.h>

#include <array>
#include <atomic>
#include <csignal>

#include "base/library.hpp"
#include "embed/job_records.hpp"
#include "muster/muster.hpp"
#include "platform/describe_replica.hpp"

namespace muster {
namespace {

std::atomic<pid_t> job = 0;
std::atomic<int> early_signal = 0;  // One that came before the job had started.

void forward(int signal) {
  const int saved_errno = errno;
  if (job > 0) {
    ::kill(job, signal);
  } else {
    early_signal = signal;
  }
  errno = saved_errno;
}

// The caller's own handlers come back afterwards.
class SignalForwarding {
 public:
  SignalForwarding() {
    struct sigaction action{};
    action.sa_handler = forward;
    for (std::size_t at = 0; at < signals.size(); ++at) ::sigaction(signals[at], &action, &before_[at]);
  }
  SignalForwarding(const SignalForwarding&) = delete;
  SignalForwarding& operator=(const SignalForwarding&) = delete;
  ~SignalForwarding() {
    for (std::size_t at = 0; at < signals.size(); ++at) ::sigaction(signals[at], &before_[at], nullptr);
    job = 0;
  }

  static void begin(pid_t pid) {
    job = pid;
    if (const int signal = early_signal.exchange(0); signal != 0) forward(signal);
  }

 private:
  static constexpr std::array signals = {SIGTERM, SIGINT, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2};
  std::array<struct sigaction, signals.size()> before_{};
};

}  // namespace

Topology describe_replica(const Strings& args) {
  const Environment env = current_environment();
  return describe_replica(platform_options_in(env), env, args);
}

int launch(const LaunchOptions& options) {
  if (Worker::available()) throw usage_error("a worker cannot launch a job; check Worker::available() first");
  Command command = muster_command("run");
  command.reads_stdin = true;
  command.shares_output = true;
  for (const Strings& words : {options.run_options, Strings{"--", own_executable()}, options.args})
    command.argv.insert(command.argv.end(), words.begin(), words.end());

  std::optional<SignalForwarding> forwarding;
  if (options.forward_signals) forwarding.emplace();
  const pid_t pid = spawn(command).pid;
  if (forwarding) SignalForwarding::begin(pid);
  int status = 0;
  while (::waitpid(pid, &status, 0) < 0) {
    if (errno != EINTR) throw failure("cannot learn how the job ended: ", errno_text(), "; is SIGCHLD ignored?");
  }
  return Exit::from_wait_status(status).status();
}

}  // namespace muster
