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
  if (!has_any_passed_) return;
  for (const Outcome& failure : std::exchange(context_.failed_reserves, {})) context_.leave_out(failure);
}

std::optional<RoundEnd> NodeJudge::rule_on(const Outcome& verdict) {
  deadline_ = deadline_.value_or(context_.now + wait_for_other_nodes);
  if (verdict.node < 0) return blame_program(verdict);
  if (verdict.task != Outcome::Task::work) return rule_on_checks(verdict);
  if (verdict.kind == Outcome::Kind::cannot_start) {
    const auto is_newcomer_here = [&](const auto& entry) {
      return entry.second.is_on(verdict.node) && entry.second.is_newcomer;
    };
    const bool is_own = own_failures_.contains(verdict.node) && own_failures_.size() == 1;
    const bool is_new = std::ranges::any_of(context_.seating.all(), is_newcomer_here);
    return is_own && is_new && can_do_without(1) ? drop({verdict}) : blame_program(verdict);
  }
  const Failures suspects = suspects_behind(verdict);
  if (!suspects.empty()) return rule_on_work(verdict, suspects);
  context_.fitness.blame(own_failures_.size() > 1 ? -1 : verdict.node);
  return RoundEnd{RoundEnd::Reason::failure, verdict};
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
  if (has_any_passed_) return drop(failures);

  const bool may_yet_pass = !have_all_reported() || is_any_reserve(/*is_idle=*/false);
  if (may_yet_pass && (can_go_on || context_.now < *deadline_)) return std::nullopt;
  for (const Outcome& failure : std::exchange(context_.failed_reserves, {}))
    context_.seating.set_unfit(failure.node, false);
  return blame_program(verdict);
}

// A peer that fails of another's hardware error may have been the first to say so.
NodeJudge::Failures NodeJudge::suspects_behind(const Outcome& verdict) const {
  Failures suspects;
  if (verdict.error.is_of_node) suspects.push_back(verdict);
  for (const auto& [node, failure] : own_failures_) {
    if (failure.error.is_of_node && (node != verdict.node || !verdict.error.is_of_node)) suspects.push_back(failure);
  }
  if (!suspects.empty()) return suspects;
  const auto is_another = [&](const auto& entry) { return entry.first != verdict.node; };
  const bool is_alone = std::ranges::none_of(own_failures_, is_another);
  const bool is_stand_in = context_.fitness.stand_ins().contains(verdict.node);
  if (is_alone && (is_repeated(verdict) || is_stand_in)) suspects.push_back(verdict);
  return suspects;
}

std::optional<RoundEnd> NodeJudge::rule_on_work(const Outcome& verdict, const Failures& suspects) {
  Fitness& fitness = context_.fitness;
  const bool is_hardware = suspects.front().error.is_of_node;
  const bool is_spare_ready = is_any_reserve(/*is_idle=*/true);
  const bool wants_more =
      is_hardware ? !have_all_reported() : is_repeated(verdict) && !(have_all_reported() && is_spare_ready);
  // After a hang no more reports come.
  if (wants_more && context_.now < *deadline_ && verdict.kind != Outcome::Kind::hang) return std::nullopt;

  const int nodes = context_.roster->node_count();
  if (nodes > 1 && std::ssize(suspects) == nodes) return blame_program(verdict);
  if (fitness.is_programs_fault(suspects)) {
    const std::vector<int> acquitted = fitness.acquit(suspects.front());
    for (const int node : acquitted) context_.seating.set_unfit(node, false);
    if (!acquitted.empty()) {
      context_.warn(cat("node ", suspects.front().node,
                        " fails as the one that it has replaced did, so the program is ",
                        "at fault, and no node is left out for that"));
    }
    return blame_program(verdict);
  }
  if (is_hardware || (is_repeated(verdict) && is_spare_ready)) return drop(suspects);
  fitness.blame(verdict.node);
  return RoundEnd{RoundEnd::Reason::failure, verdict};
}

bool NodeJudge::is_repeated(const Outcome& verdict) const {
  const bool has_spare = is_any_reserve(/*is_idle=*/true) || is_any_reserve(/*is_idle=*/false);
  return has_spare && context_.fitness.was_blamed_last(verdict.node);
}

RoundEnd NodeJudge::blame_program(Outcome verdict) {
  context_.fitness.blame(-1);
  verdict.error.is_of_node = false;
  return {RoundEnd::Reason::failure, verdict};
}

RoundEnd NodeJudge::drop(const Failures& failures) {
  context_.fitness.blame(-1);
  for (const Outcome& failure : failures) context_.leave_out(failure);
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

bool NodeJudge::is_any_reserve(bool is_idle) const {
  const auto fits = [&](const WholeNode& node) { return node.duty == Duty::reserve && node.is_idle == is_idle; };
  return std::ranges::any_of(context_.seating.whole_nodes(), fits);
}

}  // namespace muster
