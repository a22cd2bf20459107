// The part of the Coordinator that starts rounds, and decides what follows each: a stage, an attempt, or the end.
#include <csignal>

#include "base/format.hpp"
#include "rendezvous/coordinator.hpp"
#include "rendezvous/versions.hpp"

namespace muster {
namespace {

// An evaluator starts with the others, and a short job should not be over before it has joined.
constexpr Duration wait_for_evaluators = 2s;

// Workers are stopped as at a preemption, so that they save.
Outcome planned_stop(int status, std::string summary) {
  Outcome outcome = Outcome::of(Outcome::Kind::signal, status, std::move(summary));
  outcome.signal = SIGTERM;
  return outcome;
}

}  // namespace

void Coordinator::start_if_ready() {
  std::optional<NodeSet> nodes;
  if (!policy_.is_elastic()) {
    if (!seating_.all_idle()) return;
  } else if (continues_attempt()) {
    if (!seating_.are_members_idle()) return;
    nodes = nodes_;
  } else {
    nodes = quorum_.choose(seating_, roster_ ? roster_->node_count() : 0, now_, now_ >= deadline_);
    if (!nodes) return;
  }
  if (!may_have_earlier_workers() && !awaits_evaluators()) start(nodes);
}

// A replica that has outlived an earlier leader says itself whether it has workers. Any other's may be frozen in a
// save.
Time Coordinator::end_of_stale_workers() {
  if (roster_ || now_ >= old_followers_end_) return earliest_start_;
  const auto is_survivor = [](const auto& entry) { return entry.second.hello.next_attempt > 0; };
  const int followers = seating_.terms().trainers + seating_.terms().servers + policy_.declared.evaluator - 1;
  if (std::ranges::count_if(seating_.all(), is_survivor) >= followers) return earliest_start_;
  return std::max(earliest_start_, old_followers_end_);
}

bool Coordinator::awaits_evaluators() {
  if (roster_ || now_ >= std::min(wait_for_evaluators, deadline_)) return false;
  const auto is_idle_evaluator = [](const auto& entry) {
    return entry.first.role == Role::evaluator && entry.second.idle;
  };
  return std::ranges::count_if(seating_.all(), is_idle_evaluator) < policy_.declared.evaluator;
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): it may be a copy of nodes_
void Coordinator::start(std::optional<NodeSet> nodes) {
  const bool opens_attempt = !continues_attempt();
  if (opens_attempt) round_.attempt = std::max(round_.attempt, first_unused_attempt_);
  Roster roster;
  try {
    roster = make_round(nodes);
  } catch (const Error& error) {
    end(Outcome::of(Outcome::Kind::setup, error.status(), error.what()));
    return;
  }
  if (!allows_attempt(round_.attempt)) {
    end(out_of_attempts(Outcome::of(Outcome::Kind::lost, exit_status::unavailable, "the leader was lost")));
    return;
  }
  const VersionDifferences differences = compare_versions(seating_, roster);
  if (!differences.fatal.empty()) {
    end(Outcome::of(Outcome::Kind::setup, exit_status::bad_input, differences.fatal));
    return;
  }
  if (!roster_) {
    for (const std::string& text : differences.warnings) warn(text);
  }
  if (opens_attempt && !seating_.all_seated())
    warn(cat(notices::goes_on_without, ' ', seating_.absent(), ", on ", count_of(roster.node_count(), "node")));

  log_.debug("leader: ", nodes ? "enough" : "all", " are idle; starting ", round_.text());
  roster.opens_attempt = opens_attempt;
  roster_ = std::make_shared<const Roster>(std::move(roster));
  nodes_ = std::move(nodes);
  phase_ = Phase::running;
  gathers_ = Gathers(static_cast<int>(roster_->trainers.size()));
  launchers_.emplace(roster_, policy_.join_timeout);
  unfinished_ = static_cast<int>(roster_->trainers.size() + roster_->servers.size());
  watch_ = {.last_progress = now_};
  departed_.clear();
  // The evaluator has another try at any stage that is run again.
  if (evaluators_failure_ && evaluators_failure_->round.stage >= round_.stage) evaluators_failure_.reset();
  quorum_.reset();
  record({.kind = JobEvent::Kind::start});
  send(assign_duties(), message::Start{roster_});
  brief_reserves();
}

Roster Coordinator::make_round(const std::optional<NodeSet>& nodes) {
  Roster roster = seating_.roster(nodes);
  roster.round = round_;
  roster.restarts = restarts_;
  roster.secret = seating_.find(Replica{})->hello.incarnation;  // The leader tells nobody else its own.
  return roster;
}

// Returns those who are to start.
std::vector<LinkId> Coordinator::assign_duties() {
  std::vector<LinkId> starters;
  for (auto& [replica, seat] : seating_.all()) {
    seat.finished = false;
    seat.is_briefed = false;
    seat.is_winding_down = false;
    const bool is_member = roster_->find(replica) != nullptr;
    if (roster_->opens_attempt) seat.is_newcomer = round_.attempt > 0 && !seat.is_member();
    if (is_member) {
      seat.duty = Duty::member;
    } else if (seat.duty == Duty::member) {
      seat.duty = Duty::none;
    }
    if (seat.is_waiting()) continue;
    if (seat.idle) starters.push_back(seat.link);
    seat.has_workers = seat.idle;
    seating_.set_idle(seat, false);
  }
  return starters;
}

// A node that is not needed sets up meanwhile, and is told of each round, so that it can tell a new leader.
void Coordinator::brief_reserves() {
  if (!policy_.is_elastic()) return;
  NodeSet nodes;
  for (const WholeNode& node : seating_.whole_nodes()) {
    if (node.is_idle || node.duty == Duty::member) nodes.insert(node.number);
  }
  std::vector<LinkId> reserves;
  for (auto& [replica, seat] : seating_.all()) {
    if (!seat.is_waiting() || seat.is_briefed || !nodes.contains(seat.hello.offer.node)) continue;
    seat.duty = Duty::reserve;
    seat.is_briefed = true;
    seating_.set_idle(seat, false);
    reserves.push_back(seat.link);
    record({.kind = JobEvent::Kind::reserve, .replica = replica.name()});
  }
  if (reserves.empty()) return;
  send(reserves, message::Reserve{std::make_shared<const Roster>(make_round(nodes))});
  if (imports_) send(reserves, *imports_);
}

void Coordinator::handle(Seat& seat, const message::Unfit& unfit) {
  if (!seat.is_waiting() || phase_ >= Phase::ending) return;
  seat.duty = Duty::unfit;
  if (phase_ == Phase::gathering && !can_go_on()) {
    end(unfit.outcome);
  } else {
    warn(cat(unfit.outcome.summary, "; ", notices::goes_on_without, ' ', seat.replica().name()));
  }
}

void Coordinator::handle(Seat& seat, const message::Imports& imports) {
  if (!seat.is_member()) return;
  imports_ = imports;
  std::vector<LinkId> reserves;
  for (const auto& [replica, other] : seating_.all()) {
    if (other.duty == Duty::reserve) reserves.push_back(other.link);
  }
  send(reserves, imports);
}

// A node that cannot set up or start the command, where others have, is at fault itself. Returns whether the job goes
// on without it.
bool Coordinator::drop_if_unfit(Seat& seat, const Outcome& failure) {
  const bool is_dispensable = policy_.is_elastic() && seat.replica().is_trainer() && !seat.replica().is_leader();
  const bool could_not_start = failure.is_of_setup || failure.kind == Outcome::Kind::setup;
  if (!could_not_start || !seat.is_newcomer || !is_dispensable || verdict_) return false;
  if (std::ssize(seating_.whole_nodes()) <= policy_.least_nodes()) return false;
  end_attempt(failure);
  seat.duty = Duty::unfit;  // Only now, since those who have no duty are not told to stop.
  return true;
}

// A round of which some workers have finished is about to end, and is left to do so. Nor is a stage done twice for it.
void Coordinator::grow_if_due() {
  if (!policy_.is_elastic() || !allows_attempt(round_.attempt + 1) || next_attempt().stage < round_.stage) return;
  if (unfinished_ < std::ssize(roster_->trainers) + std::ssize(roster_->servers)) return;
  const auto size = quorum_.larger_size(seating_, roster_->node_count(), now_);
  if (!size) return;
  const std::string text = cat("the job grows from ", roster_->node_count(), " to ", *size, " nodes");
  record({.kind = JobEvent::Kind::notice, .text = text});
  record({.kind = JobEvent::Kind::stop});
  gather_again(planned_stop(exit_status::after_signal(SIGTERM), text), next_attempt());
}

// A failure that is still being judged comes first, since it says more.
void Coordinator::check_time_limit() {
  const bool is_judging_failure = verdict_ && verdict_->failed();
  if (phase_ >= Phase::ending || is_judging_failure || !end_of_time_ || uptime() < *end_of_time_) return;
  end(planned_stop(exit_status::hung, time_limit_text(policy_)));
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): it may be a copy of the verdict, which this resets
void Coordinator::conclude(Outcome outcome) {
  if (!outcome.failed() && wind_down_bystanders()) {
    verdict_ = outcome;
    deadline_ = now_;
    return;
  }
  if (!outcome.failed() && round_.stage + 1 == seating_.terms().stages) {
    end_last_stage();
    return;
  }
  if (outcome.failed() && !may_restart(outcome)) {
    end(outcome);
    return;
  }
  record({.kind = JobEvent::Kind::stop, .outcome = outcome});
  if (outcome.failed()) {
    restart(outcome);
    return;
  }
  gather_again(outcome, {round_.attempt, round_.stage + 1});
  // Its loss has cost the stage nothing, but the next one needs it.
  if (!departed_.empty()) end_attempt(departed_.begin()->second.cause);
}

// An evaluator does not decide a stage, and under parameter servers nor do the other trainers. But they may be in the
// middle of their work, and may yet fail. So they are left to finish while the rest of the job is still there.
bool Coordinator::wind_down_bystanders() {
  bool is_any_at_work = false;
  for (auto& [replica, seat] : seating_.all()) {
    const bool is_bystander = replica.role == Role::evaluator || (replica.is_trainer() && seating_.terms().servers > 0);
    if (!is_bystander || !seat.has_workers || seat.finished || seat.leaving) continue;
    if (!std::exchange(seat.is_winding_down, true)) send({seat.link}, message::Stop{});
    is_any_at_work = true;
  }
  return is_any_at_work;
}

void Coordinator::end_last_stage() {
  for (Replica evaluator{Role::evaluator, 0}; evaluator.index < policy_.declared.evaluator; ++evaluator.index) {
    if (seating_.find(evaluator) == nullptr)
      warn(cat("the job ends without ", evaluator.name(), ", which is not there"));
  }
  end(evaluators_failure_ ? evaluators_failure_->outcome : Outcome{});
}

bool Coordinator::may_restart(const Outcome& failure) {
  const Recovery& recovery = policy_.recovery;
  if (failure.kind == Outcome::Kind::setup || restarts_ >= policy_.max_restarts) return false;
  if (const std::string rule = rule_against_restart(failure); !rule.empty()) {
    broadcast(message::Notice{"there is no restart, since " + rule});
    return false;
  }
  const bool may_help = !failure.error.is_permanent || recovery.restart_on.contains(failure.status);
  return may_help && can_go_on();
}

std::string Coordinator::rule_against_restart(const Outcome& failure) const {
  const Recovery& recovery = policy_.recovery;
  if (recovery.no_restart_on.contains(failure.status)) return cat("--no-restart-on lists status ", failure.status);
  if (!recovery.restart_on.empty() && !recovery.restart_on.contains(failure.status))
    return cat("--restart-on does not list status ", failure.status);
  if (!allows_attempt(round_.attempt + 1)) return cat("--max-attempts is ", recovery.max_attempts);
  return "";
}

void Coordinator::restart(const Outcome& failure) {
  ++restarts_;
  log_.debug("leader: using restart ", restarts_, " of ", policy_.max_restarts);
  gather_again(failure, next_attempt());
  const Duration delay = policy_.recovery.restart_delay;
  if (delay == 0s) return;
  broadcast(message::Notice{cat("the next attempt starts in ", duration_text(delay), " (--restart-delay)")});
  earliest_start_ = std::max(earliest_start_, now_ + delay);
  deadline_ += delay;
  next_notice_ += delay;
}

// This uses up no restart.
void Coordinator::end_attempt(const Outcome& loss) {
  if (!can_go_on()) {
    end(loss);
    return;
  }
  if (!allows_attempt(round_.attempt + 1)) {
    end(out_of_attempts(loss));
    return;
  }
  if (phase_ == Phase::running) record({.kind = JobEvent::Kind::stop, .outcome = loss});
  gather_again(loss, next_attempt());
}

// Whether there are enough replicas for another attempt, or the platform will bring them back.
bool Coordinator::can_go_on() {
  if (policy_.replicas_return) return true;
  const auto is_needed_and_leaving = [this](const auto& entry) {
    const auto& [replica, seat] = entry;
    return seat.leaving && seating_.awaits(replica) && !(policy_.is_elastic() && replica.is_trainer());
  };
  if (std::ranges::any_of(seating_.all(), is_needed_and_leaving)) return false;
  if (!policy_.is_elastic()) return seating_.all_seated();
  const std::vector<WholeNode> nodes = seating_.whole_nodes();
  return seating_.are_servers_seated() && std::ssize(nodes) >= policy_.least_nodes() &&
         std::ranges::any_of(nodes, &WholeNode::has_leader);
}

bool Coordinator::allows_attempt(int attempt) const {
  return policy_.recovery.max_attempts == 0 || attempt < policy_.recovery.max_attempts;
}

Outcome Coordinator::out_of_attempts(Outcome loss) const {
  loss.status = exit_status::unavailable;
  loss.summary += cat(", in the last of ", count_of(policy_.recovery.max_attempts, "attempt"), " (--max-attempts)");
  return loss;
}

Round Coordinator::next_attempt() const {
  return {round_.attempt + 1, policy_.recovery.resumes_stage ? round_.stage : 0};
}

void Coordinator::gather_again(const Outcome& cause, Round next) {
  log_.debug("leader: gathering for ", next.text(), " after ", cause.text());
  if (phase_ == Phase::running) {
    std::vector<LinkId> at_work;
    for (const auto& [replica, seat] : seating_.all()) {
      if (!seat.is_waiting()) at_work.push_back(seat.link);
    }
    send(at_work, message::Stop{cause});
  }
  phase_ = Phase::gathering;
  round_ = next;
  verdict_.reset();
  quorum_.reset();
  ++roll_call_;  // Late answers to the last one no longer count.
  join_timeout_ = policy_.join_timeout;
  // A replica that is leaving may take the whole grace period, and only then can the platform replace it.
  const Duration time_to_stop = cause.kind == Outcome::Kind::lost ? 0s : policy_.grace;
  deadline_ = now_ + join_timeout_ + time_to_stop;
  next_notice_ = now_ + first_notice;
}

}  // namespace muster
