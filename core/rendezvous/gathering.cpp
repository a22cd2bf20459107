#include "rendezvous/gathering.hpp"

#include "rendezvous/versions.hpp"

namespace muster {
namespace {

// An evaluator, or a parameter server that the framework has no use for, starts with the others. A short job should not
// be over before it has joined.
constexpr Duration wait_for_bystanders = 2s;

std::vector<int> newcomers_among(NodeSet nodes, const Roster& last) {
  for (const Member& trainer : last.trainers) nodes.erase(trainer.platforms_node);
  return {nodes.begin(), nodes.end()};
}

}  // namespace

Gathering::Gathering(LeaderContext& context, Duration time_to_stop, Duration delay)
    : context_(context),
      quorum_(context.policy),
      join_timeout_(context.policy.join_timeout),
      deadline_(context.now + delay + time_to_stop + join_timeout_),
      earliest_start_(context.now + delay),
      next_notice_(context.now + delay + first_notice) {}

// A leader that the platform has started again knows nothing, so the survivors tell it how far the job had come.
void Gathering::joined(const Seat& seat) {
  if (context_.roster || !context_.seating.awaits(seat.replica())) return;
  const message::Hello& hello = seat.hello;
  const Time now = context_.now;
  const Duration longest = context_.policy.longest_life_of_stale_workers();
  hold_until(now + std::min(hello.old_leaders_time, longest));
  old_followers_end_ = std::max(old_followers_end_, now + std::min(hello.old_followers_time, longest));
  const Round resumed{hello.next_attempt, context_.policy.stage_to_resume(hello.stage)};
  context_.history.round = std::max(context_.history.round, resumed);
  // Giving up together with the first replica that would lets all of them report the same cause.
  if (hello.time_to_join < deadline_ - now) {
    deadline_ = now + std::max(hello.time_to_join, 0ms);
    join_timeout_ = std::min<Duration>(join_timeout_, std::chrono::ceil<std::chrono::seconds>(deadline_));
  }
}

// A reserve that sets up has a deadline of its own for that.
void Gathering::handle(const Seat& seat, const message::Active& active) {
  if (seat.duty == Duty::reserve && active.is_setting_up && !quorum_.end_of_last_call())
    deadline_ = std::max(deadline_, context_.now + context_.policy.join_timeout);
}

std::optional<NodeSet> Gathering::ready_nodes() {
  std::optional<NodeSet> nodes;
  if (context_.policy.is_elastic()) {
    nodes = choose_nodes();
  } else if (context_.seating.all_idle()) {
    nodes = context_.seating.idle_nodes();
  }
  if (!nodes || may_have_earlier_workers() || awaits_bystanders()) return std::nullopt;
  return nodes;
}

Roster Gathering::settle(const NodeSet& nodes) {
  const bool is_elastic = context_.policy.is_elastic();
  History& history = context_.history;
  const bool opens_attempt = !context_.continues_attempt();
  if (opens_attempt) history.round.attempt = std::max(history.round.attempt, history.first_unused_attempt);
  if (is_elastic && context_.roster) context_.fitness.seat_newcomers(newcomers_among(nodes, *context_.roster));
  Roster roster = context_.roster_of(is_elastic ? std::optional(nodes) : std::nullopt);
  roster.opens_attempt = opens_attempt;
  const VersionDifferences differences = compare_versions(context_.seating, roster);
  if (!differences.fatal.empty()) throw input_error(differences.fatal);
  if (!context_.roster) {
    for (const std::string& text : differences.warnings) context_.warn(text);
  }
  return roster;
}

std::optional<NodeSet> Gathering::choose_nodes() {
  const Roster* const last = context_.roster.get();
  if (!context_.continues_attempt()) {
    const int last_size = last == nullptr ? 0 : last->node_count();
    return quorum_.choose(context_.seating, last_size, context_.now, context_.now >= deadline_);
  }
  if (!context_.seating.are_members_idle()) return std::nullopt;
  NodeSet nodes;
  for (const Member& trainer : last->trainers) nodes.insert(trainer.platforms_node);
  return nodes;
}

// A replica that has outlived an earlier leader says itself whether it has workers. Any other's may be frozen in a
// save.
Time Gathering::end_of_stale_workers() const {
  if (context_.now >= old_followers_end_) return earliest_start_;
  const auto is_survivor = [](const auto& entry) {
    return !entry.first.is_leader() && entry.second.hello.next_attempt > 0;
  };
  const Terms& terms = context_.seating.terms();
  const int followers = terms.trainers + terms.servers + context_.policy.declared.evaluator - 1;
  if (std::ranges::count_if(context_.seating.all(), is_survivor) >= followers) return earliest_start_;
  return std::max(earliest_start_, old_followers_end_);
}

bool Gathering::may_have_earlier_workers() const {
  return context_.now < end_of_stale_workers() || context_.seating.has_workers();
}

bool Gathering::awaits_bystanders() const {
  if (context_.roster || context_.now >= std::min(wait_for_bystanders, deadline_)) return false;
  const auto is_idle_and_no_trainer = [](const auto& entry) { return !entry.first.is_trainer() && entry.second.idle; };
  const Counts& declared = context_.policy.declared;
  return std::ranges::count_if(context_.seating.all(), is_idle_and_no_trainer) < declared.evaluator + declared.ps;
}

std::optional<Outcome> Gathering::tick() {
  if (context_.now >= deadline_ && !may_have_earlier_workers()) {
    const char* verb = context_.roster ? " did not come back" : " never joined";
    return Outcome::of(
        Outcome::Kind::missing, exit_status::unavailable,
        cat(context_.seating.missing(), verb, " within ", duration_text(join_timeout_), " (--join-timeout)"));
  }
  if (context_.now < next_notice_) return std::nullopt;
  if (const std::string reason = reason_to_wait(); !reason.empty()) {
    next_notice_ = context_.now + notice_interval;
    context_.broadcast(message::Notice{reason});
  }
  return std::nullopt;
}

std::string Gathering::reason_to_wait() const {
  const Time now = context_.now;
  if (now < deadline_ && !context_.seating.all_idle()) {
    const std::optional<Time> last_call = quorum_.end_of_last_call();
    const bool is_last_call = last_call && *last_call > now && *last_call < deadline_;
    const auto left = std::chrono::floor<std::chrono::seconds>((is_last_call ? *last_call : deadline_) - now);
    return cat("waiting for ", context_.seating.missing(), "; ", duration_text(left), " left",
               is_last_call ? " (--last-call)" : "");
  }
  if (now >= end_of_stale_workers()) return "";
  const auto left = std::chrono::ceil<std::chrono::seconds>(end_of_stale_workers() - now);
  return cat("waiting ", duration_text(left), ", since an earlier attempt's workers may still be saving");
}

}  // namespace muster
