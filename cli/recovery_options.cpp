#include "cli/recovery_options.hpp"

#include <array>
#include <csignal>

#include "muster/topology.hpp"
#include "process/spawn.hpp"

namespace muster::cli {
namespace {

constexpr int most_attempts = 1'000'000;
constexpr int highest_status = 255;

// "1,137-143", and also as Python prints a list.
std::set<int> statuses_in(const std::string& list, const std::string& source) {
  std::set<int> statuses;
  for (const std::string& range : split(list, ",;[]() ")) {
    const std::size_t dash = range.find('-', 1);
    const int first = read_integer(source, range.substr(0, dash), 1, highest_status);
    const int last =
        dash == std::string::npos ? first : read_integer(source, range.substr(dash + 1), first, highest_status);
    for (int status = first; status <= last; ++status) statuses.insert(status);
  }
  return statuses;
}

std::set<int> read_statuses(const Arguments& arguments, const std::string& option) {
  const std::string list = join(arguments.all(option), ",");
  return arguments.parse(option,
                         [&](const std::string& /*last*/) { return statuses_in(list, "a status in --" + option); });
}

}  // namespace

Options recovery_options() {
  return {
      {"restart-on", "LIST", "only these exit statuses use --max-restarts, such as 1,137-143", true},
      {"no-restart-on", "LIST", "these exit statuses end the job at once", true},
      {"restart-delay", "TIME", "how long to wait before a restart (default 0)", true},
      {"max-attempts", "N", "the most attempts of every kind, lost nodes included (default: no limit)", true},
      {"min-nodes", "N", "go on with as few as N nodes, and grow again when one comes", true},
      {"last-call", "TIME", "how long to wait for the rest, once that many are there (default 30s)", true},
      {"spares", "N", "N of the platform's nodes wait, and take a lost node's place", true},
      {"time-limit", "TIME", "stop the job then as a signal would, so that it saves; status 124", true},
      {"requeue", "", "under Slurm: before the time limit, or for an unfit node, save and queue the job again", true},
      {"final-status", "N", "the exit status if another try would be useless, for a podFailurePolicy to match", true},
  };
}

Recovery read_recovery(const Arguments& arguments) {
  Recovery recovery;
  recovery.min_nodes = arguments.integer("min-nodes", 0, 1, max_replicas);
  recovery.spares = arguments.integer("spares", 0, 0, max_replicas);
  recovery.last_call = arguments.duration("last-call", recovery.last_call);
  recovery.max_attempts = arguments.integer("max-attempts", 0, 1, most_attempts);
  recovery.restart_on = read_statuses(arguments, "restart-on");
  recovery.no_restart_on = read_statuses(arguments, "no-restart-on");
  recovery.restart_delay = arguments.duration("restart-delay", recovery.restart_delay);
  recovery.resumes_stage = arguments.flag("resume-stage");
  recovery.time_limit = arguments.duration("time-limit", recovery.time_limit);
  recovery.requeues = arguments.flag("requeue");
  recovery.final_status = arguments.integer("final-status", 0, 1, highest_status);
  for (const int status : recovery.restart_on) {
    if (recovery.no_restart_on.contains(status))
      throw OptionError({"restart-on", cat("status ", status, " is in both --restart-on and --no-restart-on")});
  }
  return recovery;
}

int read_stop_signal(const Arguments& arguments) {
  if (!arguments.has("stop-signal")) return 0;
  const std::string word = upper(std::string(trim(arguments.text("stop-signal"))));
  for (const int signal : {SIGTERM, SIGINT, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2, SIGALRM, SIGXCPU}) {
    if (signal_name(signal) == word || signal_name(signal) == "SIG" + word || cat(signal) == word) return signal;
  }
  throw arguments.wrong_value("stop-signal", "TERM, INT, HUP, QUIT, USR1, USR2, ALRM or XCPU");
}

}  // namespace muster::cli
