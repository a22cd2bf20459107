#include "job/failure_attribution.hpp"

namespace muster {
namespace {

Outcome::Task task_of(const Launch& launch) {
  if (launch.kind == Launch::Kind::health_check) return Outcome::Task::health_check;
  return launch.kind == Launch::Kind::setup ? Outcome::Task::setup : Outcome::Task::work;
}

}  // namespace

Outcome FailureAttribution::of_exit(const Launch& launch, const Child& child, Exit exit, bool has_peers) const {
  const ProgramKnowledge& programs = setup_.options.programs;
  const Strings output = child.tail(log_.redact());
  const OutputReading reading(output, programs.errors);

  const int workers_signal = programs.read_workers_signal(output, exit);
  if (workers_signal != 0) exit = {.signal = workers_signal};

  // A launcher only passes on the failure of one of its workers, which is the one to name.
  std::vector<LaunchedFailure> listed;
  if (reading.ends_with_launcher()) listed = programs.read_launcher_summary(output);
  const bool is_trainers = launch.kind == Launch::Kind::worker && trainer_ != nullptr;
  const bool runs_launcher = is_trainers && exit.signal == 0 && (launch.rank < 0 || !listed.empty());
  const LaunchedFailure failure = runs_launcher ? reading.first_failure(listed, exit) : LaunchedFailure{-1, exit};
  const int rank = failure.rank >= 0 ? failure.rank : launch.rank;
  const Diagnosis error = reading.diagnose(failure.exit, failure.rank);

  std::string what = failure.exit.text();
  if (launch.kind == Launch::Kind::service) what += " before the work was done";
  const bool has_crashed = failure.exit.status() > exit_status::after_signal(0);
  if (has_crashed && error.location.is_known()) what += " at " + error.location.text();
  what += memory_.explain(failure.exit);
  if (trainer_ != nullptr && rank >= 0 && failure.rank < 0)
    what += explain_gpu_choice(error.last_lines, rank - roster_.first_rank_on(trainer_->node), setup_.gpus);

  // A launcher exits with 1 whatever its worker did. Any other status is one that a script has chosen.
  const int status = exit.code == 1 ? failure.exit.status() : exit.status();
  Outcome outcome = Outcome::of(Outcome::Kind::worker, status == 0 ? exit_status::failure : status, what);
  outcome.signal = failure.exit.signal;
  outcome.error = error;
  outcome.task = task_of(launch);
  if (!has_peers && !runs_launcher) outcome.error.loss = PeerLoss::none;
  // A service that exits with 0 has most likely lost the one that it depends on.
  outcome.is_victim = exit.status() == 0 || outcome.error.loss != PeerLoss::none;
  if (failure.rank >= 0) return of_rank(failure.rank, outcome);
  if (workers_signal != 0) return named("one of the launcher's workers", rank, outcome);
  if (launch.is_step) return named("--" + launch.name, -1, outcome);
  const bool is_per_node = is_trainers && launch.rank < 0 && !setup_.options.framework.has_driver;
  return named(is_per_node ? "the command" : launch.name, rank, outcome);
}

Outcome FailureAttribution::of_process(const Launch& launch, const Child& child, Outcome outcome) const {
  const OutputReading reading(child.tail(log_.redact()), setup_.options.programs.errors);
  outcome.error = reading.diagnose({.code = outcome.status});
  outcome.error.loss = PeerLoss::none;
  outcome.task = task_of(launch);
  return named(launch.name, launch.rank, std::move(outcome));
}

Outcome FailureAttribution::of_rank(int rank, Outcome outcome) const {
  return named(rank >= 0 ? cat("rank ", rank) : setup_.topology.replica.name(), rank, std::move(outcome));
}

// Whatever keeps this replica from starting is the whole job's failure, and no restart will mend it.
Outcome FailureAttribution::of_start(const Error& error) const {
  Outcome outcome = Outcome::of(Outcome::Kind::cannot_start, error.status(), cat("could not start: ", error.what()));
  if (const KnownError* known = recognise_error(error.what(), setup_.options.programs.errors)) {
    outcome.error.cause = known->cause;
    outcome.error.cure = known->cure;
  }
  return of_rank(-1, outcome);
}

Outcome FailureAttribution::named(const std::string& who, int rank, Outcome outcome) const {
  outcome.replica = setup_.topology.replica.name();
  outcome.host = setup_.hello.host;
  outcome.rank = rank;
  std::string where = outcome.host;
  if (trainer_ != nullptr) {
    outcome.node = setup_.hello.offer.node;
    where = cat("node ", outcome.node, " (", outcome.host, ')');
  }
  outcome.summary = cat(who, " on ", where, ' ', outcome.summary);
  return outcome;
}

}  // namespace muster
