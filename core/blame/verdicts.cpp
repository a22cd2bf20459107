#include "blame/verdicts.hpp"

#include "base/format.hpp"
#include "blame/blame.hpp"

namespace muster {
namespace {

using State = WorkerSnapshot::State;

// Ranks wait for each other all the time. A wait counts once it has lasted for a good part of the silence.
Duration least_wait_in(Duration silence) { return std::min<Duration>(silence / 10, 1min); }

// Such as "has been at train.py:88 in __getitem__ for 10m, in a data loader's process".
std::string what_it_does(const WorkerSnapshot& worker) {
  if (worker.state == State::unreachable) return "does not answer";
  if (worker.state == State::finished) return "has finished too early";
  if (worker.state == State::failing) return "has raised " + worker.error.line;
  std::string text = cat("is ", worker.is_moving ? "busy " : "", place_of(worker));
  if (!worker.is_moving && worker.still_for >= 2s)
    text = cat("has been ", place_of(worker), " for ", rough_duration(worker.still_for));
  if (!worker.helper.empty()) text += ", in " + worker.helper;
  if (worker.is_exiting) text = "has ended its script, but Python waits for its threads; it " + text;
  if (!worker.handled_exception.empty()) text += ", while it handles " + worker.handled_exception;
  return text;
}

std::string culprits_text(const Workers& culprits) {
  const WorkerSnapshot& first = *culprits.front();
  const std::string who = names_of(culprits) + (first.node == culprits.back()->node ? cat(" (", first.host, ')') : "");
  if (culprits.size() == 1) return cat(who, ' ', what_it_does(first));
  return cat(who, " hold the job up; ", names_of({&first}), ' ', what_it_does(first));
}

// The report otherwise shows only the user's line. These files are those of build locks, and of the filelock package.
std::string remark_on_locks(const JobSnapshot& job) {
  const auto is_in_lock = [](const Frame& frame) {
    return frame.file.ends_with("/file_baton.py") || contains(frame.file, "/filelock/");
  };
  Workers locked;
  for (const WorkerSnapshot& worker : job.workers) {
    if (!worker.stack.empty() && is_in_lock(worker.stack.front())) locked.push_back(&worker);
  }
  if (locked.empty()) return "";
  return cat(" A lock file keeps ", names_of(locked), " waiting (", locked.front()->stack.front().text(),
             "); if a run that was killed has left it behind, delete it.");
}

// Several culprits have no one rank, but may share a node.
void accuse(Outcome& outcome, const Workers& culprits) {
  const WorkerSnapshot& first = *culprits.front();
  outcome.summary = culprits_text(culprits);
  if (first.replica == culprits.back()->replica) {
    outcome.replica = first.replica;
    outcome.host = first.host;
    outcome.node = first.node;
  }
  if (culprits.size() > 1) return;
  outcome.rank = first.rank;
  if (first.state == State::failing) {
    outcome.error = first.error;
    return;
  }
  // What a stuck rank wrote last only tells how far it came.
  constexpr std::ptrdiff_t most_lines = 4;
  const Strings& lines = first.error.last_lines;
  outcome.error.last_lines.assign(lines.end() - std::min(std::ssize(lines), most_lines), lines.end());
  outcome.error.location = location_in(first.stack);
}

void add_evidence(Outcome& outcome, const Blame& blame, const JobSnapshot& job) {
  // This goes to every replica. The largest groups and the smallest are the telling ones.
  constexpr std::ptrdiff_t kept_at_each_end = 16;
  outcome.evidence = blame.evidence + remark_on_locks(job);
  outcome.waiting = ranks_of(blame.waiting);
  outcome.stacks = fold_stacks(job.workers);
  if (std::ssize(outcome.stacks) > 2 * kept_at_each_end)
    outcome.stacks.erase(outcome.stacks.begin() + kept_at_each_end, outcome.stacks.end() - kept_at_each_end);
}

}  // namespace

Outcome hang_outcome(const JobSnapshot& job, Duration silence, const std::string& reason) {
  const Blame blame = find_blame(job, least_wait_in(silence));
  Outcome outcome = Outcome::of(Outcome::Kind::hang, exit_status::hung, reason + ", and no rank stands out");
  add_evidence(outcome, blame, job);
  if (blame.culprits.empty()) return outcome;
  accuse(outcome, blame.culprits);
  outcome.summary += "; " + reason;
  return outcome;
}

std::string silence_warning(const JobSnapshot& job, Duration silence) {
  const Blame blame = find_blame(job, least_wait_in(silence));
  return cat("no worker has shown progress for ", rough_duration(silence), ", and ",
             blame.culprits.empty() ? "no rank stands out" : culprits_text(blame.culprits), ".\n  ", blame.evidence,
             remark_on_locks(job), places_text(fold_stacks(job.workers)),
             "\n  The job goes on. `muster status --stacks` looks again, and --hang-timeout TIME ends a job that is "
             "quiet for so long.");
}

Outcome outcome_behind_victim(const Outcome& victim, JobSnapshot job) {
  std::erase_if(job.workers, [&](const WorkerSnapshot& worker) {
    return worker.replica == victim.replica && (worker.rank == victim.rank || worker.rank < 0);
  });
  job.workers.push_back({.rank = victim.rank,
                         .node = victim.node,
                         .replica = victim.replica,
                         .host = victim.host,
                         .state = State::failed,
                         .error = victim.error});
  const Blame blame = find_blame(job, 0s);
  // No connection breaks because a peer is slow, and one that is not the framework's own may have been to anything.
  const bool has_timed_out = victim.error.loss == PeerLoss::timeout;
  const State state = blame.culprits.empty() ? State::running : blame.culprits.front()->state;
  const bool is_plain = state == State::failing || state == State::unreachable ||
                        (state == State::finished && victim.error.loss == PeerLoss::peer);
  if (!has_timed_out && !is_plain) return victim;

  Outcome outcome = Outcome::of(victim.kind, victim.status, victim.summary);
  outcome.signal = victim.signal;
  add_evidence(outcome, blame, job);
  if (blame.culprits.empty()) {
    outcome.summary += " after waiting for other ranks, of which none stands out";
    outcome.error = victim.error;
    outcome.error.location = {};
    return outcome;
  }
  outcome.error.cause = victim.error.cause;
  outcome.error.cure = victim.error.cure;
  accuse(outcome, blame.culprits);
  outcome.evidence += cat(" Because of that, ", victim.summary, ": ", victim.error.line);
  return outcome;
}

std::string places_text(const std::vector<StackGroup>& stacks) {
  constexpr std::size_t most_shown = 4;
  std::string text;
  for (std::size_t at = 0; at < std::min(stacks.size(), most_shown); ++at)
    text += cat("\n    ", stacks[at].who, ": ", stacks[at].where);
  if (stacks.size() > most_shown)
    text += cat("\n    and others, at ", count_of(std::ssize(stacks) - most_shown, "more place"));
  return text;
}

}  // namespace muster
