#include "job/own_outcomes.hpp"

#include "job/scheduling.hpp"

namespace muster {

Outcome about_replica(const JobSetup& setup, Outcome::Kind kind, int status, const std::string& what) {
  const Topology& topology = setup.topology;
  Outcome outcome = Outcome::of(kind, status, cat(topology.replica.name(), " on ", setup.hello.host, ' ', what));
  outcome.replica = topology.replica.name();
  outcome.host = setup.hello.host;
  outcome.node = topology.node ? topology.node->index : -1;
  return outcome;
}

Outcome outcome_of_signal(const JobSetup& setup, SignalReceiver::Signal signal) {
  const Habits& habits = setup.topology.habits;
  const int status = exit_status::after_signal(signal.number);
  const std::int64_t now = std::time(nullptr);
  Outcome outcome = about_replica(setup, Outcome::Kind::signal, status, "received " + signal_name(signal.number));
  if (habits.scheduler.signals_whole_job && signal.is_from_above) {
    outcome = Outcome::of(Outcome::Kind::signal, status, describe_signal(habits.scheduler, signal.number, now));
    outcome.stop = Outcome::Stop::by_scheduler;
  }
  outcome.signal = signal.number;
  // SIGINT comes from a person, who does not want to wait.
  if (!habits.is_grace_known && !setup.options.grace && signal.number != SIGINT)
    outcome.grace = time_until_platform_kills(habits, setup.policy, now);
  return outcome;
}

}  // namespace muster
