#include "job/setup_daemons.hpp"

#include <csignal>

namespace muster {

void SetupDaemons::adopt(std::vector<std::unique_ptr<Child>> commands, const std::set<pid_t>& other_sessions) {
  if (std::exchange(is_set_up_, true) || setup_.options.setup.empty()) return;
  for (const ProcessInfo& process : Descendants::scan().outside(other_sessions)) {
    if (process.session != ::getsid(0)) sessions_.insert(process.session);
  }
  if (!sessions_.empty()) commands_ = std::move(commands);
}

std::set<pid_t> SetupDaemons::sessions() {
  if (sessions_.empty() && commands_.empty()) return {};
  std::set<pid_t> in_use;
  std::set<pid_t> others;
  for (const ProcessInfo& process : supervisor_.descendants().all()) {
    in_use.insert(process.session);
    if (process.parent != ::getpid() || sessions_.contains(process.session)) continue;
    if (others_.contains(process.pid)) {
      others.insert(process.pid);
      continue;
    }
    // A process has no variables for a moment while it starts a program.
    const Environment env = process_environment(process.pid);
    if (env.contains(setup_variable)) {
      sessions_.insert(process.session);
    } else if (!env.empty()) {
      others.insert(process.pid);
    }
  }
  others_ = std::move(others);
  // The number of a session that has emptied may be given to a worker.
  std::erase_if(sessions_, [&](pid_t session) { return !in_use.contains(session) && ::kill(-session, 0) != 0; });
  return sessions_;
}

// An uploader has the last checkpoint to send after a failure too, so only a signal hurries them.
void SetupDaemons::stop(const Outcome& outcome, Duration grace, const Callback& stopped) {
  if (sessions().empty()) {
    stopped();
    return;
  }
  stopper_.emplace(Stopper::Context{.supervisor = supervisor_,
                                    .log = log_,
                                    .classify = setup_.options.programs.classify_process,
                                    .grace = grace,
                                    .patience = patience_for_servers(grace),
                                    .parents = "--setup",
                                    .spared_sessions = [] { return std::set<pid_t>(); },
                                    .stopped =
                                        [this, stopped] {
                                          commands_.clear();
                                          sessions_.clear();
                                          stopper_.reset();
                                          stopped();
                                        }},
                   std::vector<Stopper::Command>());
  if (outcome.kind == Outcome::Kind::signal) signal_ = outcome;
  if (signal_) {
    stopper_->stop({StopReason::planned, *signal_});
  } else {
    stopper_->stop({StopReason::finished, outcome});
  }
}

void SetupDaemons::hurry(const Outcome& signal) {
  if (signal_) return;
  signal_ = signal;
  if (!stopper_) return;
  const bool was_at_work = stopper_->was_active();
  stopper_->stop({StopReason::planned, signal});
  if (was_at_work) loss_ = stopper_->loss();
}

}  // namespace muster
