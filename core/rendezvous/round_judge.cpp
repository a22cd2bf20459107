#include "rendezvous/round_judge.hpp"

#include <utility>

#include "blame/verdicts.hpp"

namespace muster {
namespace {

constexpr Duration wait_for_culprit = 2s;  // A Python process can take this long to die after closing its sockets.
constexpr Duration wait_for_servers = 1s;  // Those that end by themselves are not cut off in their last line.
constexpr Duration wait_for_backlog = 1s;  // For the messages of a replica that has connected again.

}  // namespace

void RoundJudge::failed(const Outcome& failure, bool is_trainer_beside_servers, Time now) {
  const PeerLoss loss = failure.error.loss;
  const bool has_lost_peers = loss == PeerLoss::peer || loss == PeerLoss::timeout;
  if (is_work_done() && (!is_trainer_beside_servers || has_lost_peers)) {
    effects_.notice(failure.summary + ", but the leader's work was done already");
    deadline() = now;
    return;
  }
  has_trainer_failed_ = has_trainer_failed_ || is_trainer_beside_servers;
  if (std::holds_alternative<RollCall>(state_)) return;
  if (!failure.is_victim) {
    state_ = RollCall{now + wait_for_culprit, failure, effects_.call_roll()};
  } else if (Outcome* const earlier = victim()) {
    // A broken connection that was not the framework's, such as a download's, may be what broke the others.
    if (earlier->error.loss == PeerLoss::peer && loss == PeerLoss::connection) *earlier = failure;
  } else {
    state_ = AwaitingCulprit{now + wait_for_culprit, failure};
    // The rank that was waited for might move on. After a broken connection the survey comes later, when a rank that
    // is on its way out has had the time to go.
    if (loss == PeerLoss::timeout) ask_for_survey();
  }
}

void RoundJudge::leader_succeeded(Time now) {
  if (has_trainer_failed_ || std::holds_alternative<RollCall>(state_)) return;
  const Outcome* const excused = victim();
  if (excused != nullptr && excused->error.loss != PeerLoss::none)
    effects_.notice(excused->summary + ", but the leader's work has succeeded");
  state_ = WorkDone{now + wait_for_servers};
}

void RoundJudge::present(Time now) {
  auto* const roll_call = std::get_if<RollCall>(&state_);
  if (roll_call == nullptr) return;
  --roll_call->unanswered;
  if (roll_call->unanswered == 0) roll_call->deadline = now;
}

void RoundJudge::postpone(Time now) { deadline() = std::max(deadline(), now + wait_for_backlog); }

std::optional<Outcome> RoundJudge::verdict(Time now) {
  if (now < deadline()) return std::nullopt;
  if (is_work_done()) return Outcome{};
  if (const auto* roll_call = std::get_if<RollCall>(&state_)) return roll_call->culprit;
  if (const auto* awaiting = std::get_if<AwaitingCulprit>(&state_)) {
    if (awaiting->victim.error.loss == PeerLoss::none) return awaiting->victim;
    state_ = Surveying{now, awaiting->victim};
    ask_for_survey();
  }
  if (!survey_) return std::nullopt;
  return outcome_behind_victim(*victim(), *survey_);
}

Time& RoundJudge::deadline() {
  return std::visit([](auto& state) -> Time& { return state.deadline; }, state_);
}

Outcome* RoundJudge::victim() {
  if (auto* awaiting = std::get_if<AwaitingCulprit>(&state_)) return &awaiting->victim;
  if (auto* surveying = std::get_if<Surveying>(&state_)) return &surveying->victim;
  return nullptr;
}

void RoundJudge::ask_for_survey() {
  if (!std::exchange(has_asked_for_survey_, true)) effects_.survey();
}

}  // namespace muster
