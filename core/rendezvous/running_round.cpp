#include "rendezvous/running_round.hpp"

#include <csignal>
#include <utility>

#include "blame/straggler.hpp"

namespace muster {
namespace {

// It is clear of the link ids with which Membership tests rivals. An answer to an earlier round's roll call cannot be
// taken for one to this round's, since every member has said Idle in between.
constexpr std::uint64_t roll_call_token = std::uint64_t{1} << 63U;

}  // namespace

RunningRound::RunningRound(LeaderContext& context, Gathers& gathers)
    : context_(context),
      gathers_(gathers),
      watch_(context.policy, context.now),
      launchers_(context.roster, context.policy.join_timeout),
      worlds_(context.roster, context.policy.hosts_mpi),
      quorum_(context.policy),
      surveys_(context) {}

void RunningRound::handle(Seat& seat, const message::Result& result) {
  if (!is_this(result.round) || seat.is_waiting()) return;
  const Outcome& outcome = result.outcome;
  nodes_.reported(seat, outcome);
  if (!outcome.failed()) {
    finish(seat, result.paces);
  } else if (!context_.seating.awaits(seat.replica())) {
    context_.warn(outcome.summary + "; the job goes on, and fails when the trainers have finished");
    if (!context_.history.evaluators_failure) context_.history.evaluators_failure = result;
  } else {
    context_.log.debug("leader: judging: ", outcome.summary);
    judge_.failed(outcome, context_.seating.terms().servers > 0 && seat.replica().is_trainer(), context_.now);
  }
}

void RunningRound::finish(Seat& seat, const std::vector<Pace>& paces) {
  const Replica replica = seat.replica();
  if (!context_.seating.awaits(replica) || seat.finished) return;
  seat.finished = true;
  ++finished_;
  context_.record({.kind = JobEvent::Kind::finish, .replica = replica.name()});
  if (replica.is_trainer()) {
    paces_.insert(paces_.end(), paces.begin(), paces.end());
    gathers_.retire(replica.index);
    launchers_.finished(replica);
  }

  if (is_step()) {
    judge_.all_succeeded(context_.now);
  } else if (finished_ == context_.roster->trainers.size() + context_.roster->servers.size()) {
    close_worlds();
    judge_.all_succeeded(context_.now);
    if (const auto straggler = find_straggler(paces_)) {
      context_.record({.kind = JobEvent::Kind::notice, .text = straggler->text});
      notice(straggler->text);
    }
  } else if (replica.role == Role::ps && judge_.is_healthy()) {
    // It counts as a victim, so that the leader's success can still overrule it.
    Outcome early =
        seat.outcome(Outcome::Kind::worker, exit_status::failure, "exited with status 0 before the work was done");
    early.is_victim = true;
    judge_.failed(early, /*is_trainer_beside_servers=*/false, context_.now);
  } else if (context_.policy.leader_decides && context_.roster->is_head(replica)) {
    judge_.leader_succeeded(context_.now);
  }
}

// It is alive after all, as when the whole job was suspended, but its workers are not.
void RunningRound::handle(const Seat& seat, const message::Fenced& fenced) {
  if (!is_this(fenced.round) || seat.is_waiting() || seat.finished) return;
  if (seat.is_member() && !judge_.is_work_done()) {
    end_ = RoundEnd{RoundEnd::Reason::loss, fenced.cause};
  } else {
    context_.send({seat.link}, message::Stop{fenced.cause});
  }
}

// An evaluator's or a spare's output is not the trainers' progress.
void RunningRound::handle(const Seat& seat, const message::Active& active) {
  if (!seat.is_member()) return;
  if (watch_.note_progress(active)) context_.record({.kind = JobEvent::Kind::progress});
}

void RunningRound::handle(const Seat& seat, const message::Pong& pong) {
  if (pong.token == roll_call_token && seat.is_member()) judge_.present(context_.now);
}

void RunningRound::handle(const Seat& seat, const message::Idle& /*idle*/) {
  if (seat.duty == Duty::reserve && seat.is_briefed) nodes_.passed_checks(seat);
}

void RunningRound::handle(const Seat& seat, const message::Contribute& contribution) {
  if (is_this(contribution.round) && contribution.key == message::checks_passed) nodes_.passed_checks(seat);
}

void RunningRound::handle(Seat& seat, const message::Readings& readings) {
  if (!is_this(readings.round) || !seat.is_member()) return;
  seat.memory = readings.memory;
  context_.record({.kind = JobEvent::Kind::usage,
                   .replica = seat.replica().name(),
                   .host = seat.hello.host,
                   .workers = readings.workers});
}

void RunningRound::handle(const Seat& seat, const message::Alert& alert) {
  if (is_this(alert.round) && seat.is_member() && alerts_.insert(alert.topic).second) context_.warn_of(alert.text);
}

void RunningRound::handle(Seat& seat, const message::Debugging& debugging) {
  if (!is_this(debugging.round)) return;
  seat.debugged_ranks = debugging.ranks;
  if (!debugging.news.empty()) context_.warn_of(debugging.news);
}

void RunningRound::handle(const Seat& seat, const message::AskLaunch& launch) {
  if (is_this(launch.round) && seat.replica().is_trainer() && seat.is_member())
    launchers_.ask(seat.replica(), launch, context_.now);
}

void RunningRound::handle(const Seat& /*seat*/, const message::JoinedWorld& joined) {
  if (is_this(joined.round)) launchers_.joined_world(joined.count);
}

void RunningRound::handle(const Seat& seat, const message::WorldNews& news) {
  const Member* member = context_.roster->find(seat.replica());
  if (!is_this(news.round) || member == nullptr || end_ || !judge_.is_healthy()) return;
  watch_.note_timeout(news.timeout);
  if (const auto refusal = worlds_.hear({news, seat.replica(), member->platforms_node, seat.hello.host}))
    fail(*refusal);
}

void RunningRound::close_worlds() {
  if (end_ || !judge_.is_healthy()) return;
  if (const auto refusal = worlds_.closing_failure()) {
    fail(*refusal);
  } else if (const std::string warning = worlds_.closing_warning(); !warning.empty()) {
    context_.warn(warning);
  }
}

int RunningRound::call_roll() { return context_.send_if(&Seat::is_member, message::Ping{roll_call_token}); }

void RunningRound::survey() {
  surveys_.open(Depth::evidence, [this](const JobSnapshot& job) { judge_.surveyed(job); });
}

void RunningRound::tick(bool has_broken_link) {
  watch_.tick(context_.now, /*is_paused=*/has_broken_link || is_waiting_on_purpose());
  surveys_.tick();
  if (has_broken_link) {
    judge_.postpone(context_.now);
  } else if (judge_.is_healthy() && !end_) {
    check_silence();
    check_growth();
  }
}

bool RunningRound::is_waiting_on_purpose() const {
  const auto is_debugged = [](const auto& entry) { return !entry.second.debugged_ranks.empty(); };
  return is_step() || std::ranges::any_of(context_.seating.all(), is_debugged);
}

void RunningRound::check_silence() {
  if (is_waiting_on_purpose() || !watch_.begin_look()) return;
  surveys_.open(Depth::evidence, [this](const JobSnapshot& job) {
    const SilenceWatch::Ruling ruling = watch_.rule_on(job);
    // A worker that has failed meanwhile is the better cause.
    if (end_ || !judge_.is_healthy() || is_waiting_on_purpose()) return;
    if (ruling.hang) end_ = nodes_.rule_on(*ruling.hang);
    if (!ruling.warning.empty()) context_.warn_of(ruling.warning);
  });
}

void RunningRound::add_standstill_to(Outcome& stop) const {
  const std::optional<Outcome>& deadlock = watch_.deadlock();
  if (!deadlock) return;
  stop.evidence = cat("Before that, ", deadlock->summary, ". ", deadlock->evidence);
  stop.waiting = deadlock->waiting;
  stop.stacks = deadlock->stacks;
}

// A round of which some workers have finished is about to end, and is left to do so.
void RunningRound::check_growth() {
  if (finished_ > 0 || !may_grow(context_.policy, context_.history)) return;
  const int size = context_.roster->node_count();
  const std::optional<int> larger = quorum_.larger_size(context_.seating, size, context_.now);
  if (!larger) return;
  const std::string text = cat("the job grows from ", size, " to ", *larger, " nodes");
  context_.record({.kind = JobEvent::Kind::notice, .text = text});
  end_ =
      RoundEnd{RoundEnd::Reason::growth, Outcome::of(Outcome::Kind::growth, exit_status::after_signal(SIGTERM), text)};
}

std::optional<RoundEnd> RunningRound::advance() {
  nodes_.judge_reserves();
  if (!end_ && judge_.is_healthy()) settle_launchers();
  if (!end_ && judge_.is_healthy()) check_gathers();
  if (end_) return end_;
  const std::optional<Outcome> verdict = judge_.verdict(context_.now);
  if (!verdict) return std::nullopt;
  if (verdict->failed()) return nodes_.rule_on(*verdict);
  if (wind_down_bystanders()) return std::nullopt;
  return RoundEnd{RoundEnd::Reason::success};
}

void RunningRound::settle_launchers() {
  const LaunchMatcher::Decisions decisions = launchers_.decide(context_.now);
  if (decisions.failure) {
    fail(*decisions.failure);
    return;
  }
  for (const std::string& text : decisions.notices) notice(text);
  for (const std::string& text : decisions.warnings) context_.warn(text);
  for (const auto& [trainer, answer] : decisions.answers) context_.send_to(trainer, answer);
}

void RunningRound::check_gathers() {
  const std::optional<int> deserter = gathers_.deserter();
  if (!deserter) return;
  const char* what = "has finished, but other ranks still wait for it; every rank must call MPI_Init and MPI_Finalize";
  const Seat& seat = context_.seating.seat_in_round({Role::trainer, *deserter});
  fail(seat.outcome(Outcome::Kind::worker, exit_status::failure, what));
}

// An evaluator does not decide a stage, and under parameter servers nor do the other trainers. But they may be in the
// middle of their work, and may yet fail. So they are left to finish while the rest of the job is still there.
// Returns whether any of them is still at work.
bool RunningRound::wind_down_bystanders() {
  const bool has_servers = context_.seating.terms().servers > 0;
  bool is_any_at_work = false;
  for (auto& [replica, seat] : context_.seating.all()) {
    const bool is_bystander = replica.role == Role::evaluator || (replica.is_trainer() && has_servers);
    if (!is_bystander || !seat.has_workers || seat.finished || seat.leaving) continue;
    if (!std::exchange(seat.is_winding_down, true)) context_.send({seat.link}, message::Stop{});
    is_any_at_work = true;
  }
  return is_any_at_work;
}

bool RunningRound::has_done_its_part(const Seat& seat) const {
  if (seat.replica().is_leader()) return false;
  const Roster& roster = *context_.roster;
  const bool may_await_its_setup = roster.opens_attempt && context_.seating.terms().has_setup;
  if (is_step() && !may_await_its_setup && seat.is_member() && !roster.is_head(seat.replica())) return true;
  return (seat.finished && seat.replica().is_trainer()) || (seat.is_member() && judge_.is_work_done());
}

}  // namespace muster
