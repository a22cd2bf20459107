#include "rendezvous/next_step.hpp"

#include "base/format.hpp"

namespace muster {
namespace {

constexpr const char* rule_of_unfit_node =
    "it would run on the unfit node; --spares or --min-nodes lets a job go on without one";

bool allows_attempt(const Policy& policy, int attempt) {
  return policy.recovery.max_attempts == 0 || attempt < policy.recovery.max_attempts;
}

Round next_attempt(const Policy& policy, Round round) {
  return {round.attempt + 1, policy.stage_to_resume(round.stage)};
}

std::string rule_against_restart(const Policy& policy, Round next, int status) {
  const Recovery& recovery = policy.recovery;
  if (recovery.no_restart_on.contains(status)) return cat("--no-restart-on lists status ", status);
  if (!recovery.restart_on.empty() && !recovery.restart_on.contains(status))
    return cat("--restart-on does not list status ", status);
  if (!allows_attempt(policy, next.attempt)) return cat("--max-attempts is ", recovery.max_attempts);
  return "";
}

Step after_success(const Policy& policy, const History& history) {
  const auto [attempt, stage] = history.round;
  const bool skips_after = history.evaluators_failure && stage + 1 >= policy.first_step_after;
  if (stage + 1 < history.stages && !skips_after) return step::NextStage{{attempt, stage + 1}};
  return step::End{history.evaluators_failure.value_or(message::Result{}).outcome};
}

Step after_failure(const Policy& policy, const History& history, const Outcome& failure, bool has_quorum) {
  if (failure.kind == Outcome::Kind::cannot_start || history.restarts >= policy.max_restarts) return step::End{failure};
  const Round next = next_attempt(policy, history.round);
  const std::string rule = rule_against_restart(policy, next, failure.status);
  const bool may_help = !failure.error.is_permanent || policy.recovery.restart_on.contains(failure.status);
  if (!rule.empty() || !may_help || !has_quorum) return step::End{failure, rule};
  return step::Restart{next};
}

}  // namespace

Step next_step(const Policy& policy, const History& history, const RoundEnd& end, bool has_quorum) {
  if (end.reason == RoundEnd::Reason::success) return after_success(policy, history);
  if (end.reason == RoundEnd::Reason::failure) return after_failure(policy, history, end.outcome, has_quorum);
  if (end.reason == RoundEnd::Reason::unfit && policy.recovery.no_restart_on.contains(end.outcome.status))
    return step::End{end.outcome, rule_against_restart(policy, history.round, end.outcome.status)};
  if (!has_quorum && end.reason == RoundEnd::Reason::unfit && history.restarts < policy.max_restarts)
    return step::End{end.outcome, policy.is_elastic() ? "too few fit nodes are left" : rule_of_unfit_node};
  if (!has_quorum && end.reason != RoundEnd::Reason::growth) return step::End{end.outcome};
  const Round next = next_attempt(policy, history.round);
  if (const auto refusal = refuse_attempt(policy, next.attempt, end.outcome)) return step::End{*refusal};
  return step::Resize{next};
}

bool may_grow(const Policy& policy, const History& history) {
  const Round next = next_attempt(policy, history.round);
  return policy.is_elastic() && !policy.is_step(next.stage) && allows_attempt(policy, next.attempt) &&
         next.stage == history.round.stage;
}

std::optional<Outcome> refuse_attempt(const Policy& policy, int attempt, Outcome loss) {
  if (allows_attempt(policy, attempt)) return std::nullopt;
  loss.status = exit_status::unavailable;
  loss.summary += cat(", in the last of ", count_of(policy.recovery.max_attempts, "attempt"), " (--max-attempts)");
  return loss;
}

}  // namespace muster
