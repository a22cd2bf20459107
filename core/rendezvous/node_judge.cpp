#include "rendezvous/node_judge.hpp"

#include <utility>

namespace muster {
namespace {

// Ranks that meet the same bug do so at about the same step, and then take a moment to exit.
constexpr Duration wait_for_other_nodes = 5s;

}  // namespace

void NodeJudge::passed_checks(const Seat& seat) {
  if (!seat.replica().is_trainer()) return;
  std::set<Replica>& passes = passes_[seat.node()];
  passes.insert(seat.replica());
  if (std::ssize(passes) >= seat.hello.replicas_on_node) has_any_passed_ = true;
}

void NodeJudge::reported(const Seat& seat, const Outcome& result) {
  if (!seat.replica().is_trainer()) return;
  heard_.insert(seat.node());
  if (result.failed() && !result.is_victim && result.node == seat.node())
    own_failures_.try_emplace(seat.node(), result);
}

void NodeJudge::judge_reserves() {
  // In a later stage, the members have passed before the first.
  if (!has_any_passed_ && context_.roster->opens_attempt) return;
  for (const Outcome& failure : std::exchange(context_.failed_reserves, {})) context_.leave_out(failure);
}

std::optional<RoundEnd> NodeJudge::rule_on(const Outcome& verdict) {
  failed_ = failed_.value_or(context_.now);
  if (verdict.node < 0) return blame(verdict, /*node=*/-1);
  if (verdict.task != Outcome::Task::work) return rule_on_checks(verdict);
  if (verdict.kind == Outcome::Kind::cannot_start) return rule_on_start(verdict);
  const Failures hardware_errors = hardware_errors_beside(verdict);
  // No other node runs a step, so none can show that its failure is this one's own.
  if (context_.policy.is_step(context_.history.round.stage))
    return hardware_errors.empty() ? blame_program(verdict) : drop(hardware_errors);
  return hardware_errors.empty() ? rule_on_blame(verdict) : rule_on_hardware(verdict, hardware_errors);
}

// Each node's setup has a deadline of its own, so the wait for another's to pass ends too.
std::optional<RoundEnd> NodeJudge::rule_on_checks(const Outcome& verdict) {
  Failures failures;
  for (const auto& [node, failure] : own_failures_) failures.push_back(failure);
  if (failures.empty()) failures = {verdict};  // It has looked like a victim, of a download's broken connection.
  const bool can_go_on = can_do_without(failures.size());
  // A download may well work the next time, and without a spare there is nothing better to try.
  const bool has_restart = context_.history.restarts < context_.policy.max_restarts;
  if (!can_go_on && has_restart && verdict.task == Outcome::Task::setup) return blame_program(verdict);
  if (has_any_passed_) return has_followed_ranks(failures) ? blame_program(verdict) : drop(failures);

  const bool may_yet_pass = !have_all_reported() || is_any_reserve_checking();
  if (may_yet_pass && (can_go_on || has_time_left())) return std::nullopt;
  for (const Outcome& failure : std::exchange(context_.failed_reserves, {}))
    context_.seating.set_unfit(failure.node, false);
  return blame_program(verdict);
}

RoundEnd NodeJudge::rule_on_start(const Outcome& verdict) {
  const auto is_newcomer_here = [&](const auto& entry) {
    return entry.second.is_on(verdict.node) && entry.second.is_newcomer;
  };
  const bool is_new = std::ranges::any_of(context_.seating.all(), is_newcomer_here);
  const bool is_own = own_failures_.contains(verdict.node) && is_alone(verdict);
  return is_own && is_new && can_do_without(1) ? drop({verdict}) : blame_program(verdict);
}

// A peer that fails of another's hardware error may have been the first to say so.
NodeJudge::Failures NodeJudge::hardware_errors_beside(const Outcome& verdict) const {
  Failures errors;
  if (verdict.error.is_of_node) errors.push_back(verdict);
  for (const auto& [node, failure] : own_failures_) {
    if (failure.error.is_of_node && (node != verdict.node || !verdict.error.is_of_node)) errors.push_back(failure);
  }
  return errors;
}

std::optional<RoundEnd> NodeJudge::rule_on_hardware(const Outcome& verdict, const Failures& errors) {
  if (may_hear_more(verdict)) return std::nullopt;
  const int nodes = context_.roster->node_count();
  const bool is_everywhere = nodes > 1 && std::ssize(errors) == nodes;
  return is_everywhere || has_followed_ranks(errors) ? blame_program(verdict) : drop(errors);
}

// A restart must not wait for the other nodes' reports, so only a second blame does.
std::optional<RoundEnd> NodeJudge::rule_on_blame(const Outcome& verdict) {
  if (!is_alone(verdict)) return blame_program(verdict);
  const bool has_spare = std::ranges::any_of(context_.seating.whole_nodes(), &WholeNode::is_ready_spare);
  const bool may_drop = has_spare && context_.fitness.was_blamed_last(verdict.node);
  if (may_drop && may_hear_more(verdict)) return std::nullopt;
  if (has_followed_ranks({verdict})) return blame_program(verdict);
  return may_drop ? drop({verdict}) : blame(verdict, verdict.node);
}

// If so, the nodes that were dropped for it are taken back.
bool NodeJudge::has_followed_ranks(const Failures& failures) {
  Fitness& fitness = context_.fitness;
  fitness.note_relapses(failures, age_at_failure());
  if (!fitness.is_programs_fault(failures.front())) return false;
  const std::vector<int> acquitted = fitness.acquit(failures.front());
  for (const int node : acquitted) context_.seating.set_unfit(node, false);
  if (!acquitted.empty()) {
    context_.warn(cat("node ", failures.front().node, " fails as the one that it has replaced did, so the program is ",
                      "at fault, and no node is left out for that"));
  }
  return true;
}

RoundEnd NodeJudge::blame(const Outcome& verdict, int node) {
  context_.fitness.blame(node);
  return {RoundEnd::Reason::failure, verdict};
}

RoundEnd NodeJudge::blame_program(Outcome verdict) {
  // Its known cause would send the user to another node.
  if (std::exchange(verdict.error.is_of_node, false)) {
    verdict.error.cause.clear();
    verdict.error.cure.clear();
  }
  return blame(verdict, /*node=*/-1);
}

RoundEnd NodeJudge::drop(const Failures& failures) {
  context_.fitness.blame(-1);
  for (const Outcome& failure : failures) context_.leave_out(failure, age_at_failure());
  RoundEnd end{RoundEnd::Reason::unfit, failures.front()};
  end.outcome.error.is_of_node = true;
  return end;
}

bool NodeJudge::can_do_without(std::size_t nodes) const {
  const Policy& policy = context_.policy;
  int left = static_cast<int>(context_.seating.whole_nodes().size());
  if (policy.replicas_return) left = policy.nodes - context_.seating.count_unfit_nodes();
  return policy.is_elastic() && left - static_cast<int>(nodes) >= policy.least_nodes();
}

bool NodeJudge::has_time_left() const { return context_.now < began_ + age_at_failure() + wait_for_other_nodes; }

// After a hang no reports come.
bool NodeJudge::may_hear_more(const Outcome& verdict) const {
  return !have_all_reported() && has_time_left() && verdict.kind != Outcome::Kind::hang;
}

bool NodeJudge::is_alone(const Outcome& verdict) const {
  return std::ranges::all_of(own_failures_, [&](const auto& entry) { return entry.first == verdict.node; });
}

bool NodeJudge::is_any_reserve_checking() const {
  const auto is_checking = [](const WholeNode& node) { return node.duty == Duty::reserve && !node.is_idle; };
  return std::ranges::any_of(context_.seating.whole_nodes(), is_checking);
}

}  // namespace muster
