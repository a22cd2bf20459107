// The leader's pure decisions about one round: who is blamed, when it has hung, and what follows it.
#include "rendezvous/round_judge.hpp"

#include "rendezvous/next_step.hpp"
#include "support.hpp"

namespace muster {
namespace {

Outcome own_failure(int status) { return Outcome::of(Outcome::Kind::worker, status, "failed"); }

Outcome victim_of(PeerLoss loss, int status) {
  Outcome outcome = own_failure(status);
  outcome.is_victim = true;
  outcome.error.loss = loss;
  return outcome;
}

struct JudgedRound final : RoundJudge::Effects {
  int call_roll() override { return 2; }
  void survey() override { ++surveys; }
  void notice(const std::string& text) override { notices.push_back(text); }

  void fail(const Outcome& outcome, Time now) { judge.failed(outcome, /*is_trainer_beside_servers=*/false, now); }
  /// -1 while there is no verdict.
  int status_at(Time now) { return judge.verdict(now).value_or(own_failure(-1)).status; }

  int surveys = 0;
  Strings notices;
  RoundJudge judge{*this};
};

TEST(RoundJudge, BlamesAFailureAsSoonAsEveryReplicaHasAnsweredTheRollCall) {
  JudgedRound round;
  EXPECT_EQ(round.status_at(1h), -1);
  round.fail(own_failure(3), 1h);
  round.fail(own_failure(4), 1h);
  round.judge.present(1h);
  EXPECT_EQ(round.status_at(1h), -1);
  round.judge.present(1h);
  EXPECT_EQ(round.status_at(1h), 3);
}

TEST(RoundJudge, WaitsTwoSecondsForAReplicaThatDoesNotAnswerAndLongerForABrokenLink) {
  JudgedRound round;
  round.fail(own_failure(3), 0s);
  EXPECT_EQ(round.status_at(1999ms), -1);
  round.judge.postpone(10s);
  EXPECT_EQ(round.status_at(10s), -1);
  EXPECT_EQ(round.status_at(11s), 3);
}

TEST(RoundJudge, ACulpritThatReportsAfterItsVictimIsBlamed) {
  JudgedRound round;
  round.fail(victim_of(PeerLoss::peer, 1), 0s);
  round.fail(own_failure(137), 1900ms);
  EXPECT_EQ(round.status_at(3s), -1);
  EXPECT_EQ(round.status_at(4s), 137);
  EXPECT_EQ(round.surveys, 0);
}

TEST(RoundJudge, AVictimIsBlamedOnlyAfterASurveyWhichComesAtOnceAfterATimeout) {
  for (const PeerLoss loss : {PeerLoss::peer, PeerLoss::timeout}) {
    JudgedRound round;
    round.fail(victim_of(loss, 7), 0s);
    EXPECT_EQ(round.surveys, loss == PeerLoss::timeout ? 1 : 0);
    EXPECT_EQ(round.status_at(5s), -1);
    round.judge.surveyed({});
    EXPECT_EQ(round.status_at(5s), 7);
    EXPECT_EQ(round.surveys, 1);
  }
}

TEST(RoundJudge, AConnectionOfAnotherKindIsTheLikelierCauseThanALostPeer) {
  JudgedRound round;
  round.fail(victim_of(PeerLoss::peer, 1), 0s);
  round.fail(victim_of(PeerLoss::connection, 2), 1s);
  round.fail(victim_of(PeerLoss::peer, 3), 1s);
  round.judge.surveyed({});
  EXPECT_EQ(round.status_at(2s), 2);
}

TEST(RoundJudge, TheLeadersSuccessExcusesAVictimAndALaterServer) {
  JudgedRound round;
  round.fail(victim_of(PeerLoss::peer, 1), 0s);
  round.judge.leader_succeeded(1s);
  EXPECT_EQ(round.status_at(1500ms), -1);
  round.fail(own_failure(9), 1500ms);
  EXPECT_EQ(round.status_at(1500ms), 0);
  EXPECT_EQ(round.notices.size(), 2U);
}

TEST(RoundJudge, TheLeadersSuccessExcusesNoTrainersOwnFailure) {
  JudgedRound round;
  round.judge.leader_succeeded(0s);
  round.judge.failed(own_failure(5), /*is_trainer_beside_servers=*/true, 500ms);
  EXPECT_EQ(round.status_at(1s), -1);
  EXPECT_EQ(round.status_at(3s), 5);
}

std::string step_after(RoundEnd::Reason reason, const Policy& policy, const History& history, bool has_quorum = true,
                       const Outcome& outcome = own_failure(3)) {
  const auto describe = []<class Next>(const Next& next) {
    if constexpr (std::is_same_v<Next, step::End>) {
      return cat("end with ", next.outcome.status, next.rule.empty() ? "" : ": ", next.rule);
    } else {
      const char* name = std::is_same_v<Next, step::Restart> ? "restart" : "resize";
      return cat(std::is_same_v<Next, step::NextStage> ? "go on" : name, " at ", next.round.text());
    }
  };
  return std::visit(describe, next_step(policy, history, {reason, outcome}, has_quorum));
}

TEST(NextStep, ASuccessLeadsToTheNextStageAndThenToTheEvaluatorsVerdict) {
  constexpr auto success = RoundEnd::Reason::success;
  EXPECT_EQ(step_after(success, {}, {.stages = 2, .round = {4, 0}}), "go on at attempt 4, stage 2");
  EXPECT_EQ(step_after(success, {}, {.stages = 2, .round = {4, 1}}), "end with 0");
  EXPECT_EQ(step_after(success, {}, {.evaluators_failure = message::Result{.outcome = own_failure(9)}}), "end with 9");
}

TEST(NextStep, AFailureUsesARestartOnlyWhereOneCanHelp) {
  constexpr auto failure = RoundEnd::Reason::failure;
  const History second_stage{.stages = 2, .round = {0, 1}};
  EXPECT_EQ(step_after(failure, {.max_restarts = 1}, second_stage), "restart at attempt 1, stage 1");
  EXPECT_EQ(step_after(failure, {.max_restarts = 1, .recovery = {.resumes_stage = true}}, second_stage),
            "restart at attempt 1, stage 2");
  EXPECT_EQ(step_after(failure, {.max_restarts = 1}, {.restarts = 1}), "end with 3");
  EXPECT_EQ(step_after(failure, {.max_restarts = 1}, {}, /*has_quorum=*/false), "end with 3");
  EXPECT_EQ(step_after(failure, {.max_restarts = 1}, {}, true, Outcome::of(Outcome::Kind::cannot_start, 127, "")),
            "end with 127");

  Outcome permanent = own_failure(3);
  permanent.error.is_permanent = true;
  EXPECT_EQ(step_after(failure, {.max_restarts = 1}, {}, true, permanent), "end with 3");
  EXPECT_EQ(step_after(failure, {.max_restarts = 1, .recovery = {.restart_on = {3}}}, {}, true, permanent),
            "restart at attempt 1, stage 1");
}

TEST(NextStep, NamesTheOptionThatRulesARestartOut) {
  const auto step_under = [](const Recovery& recovery) {
    return step_after(RoundEnd::Reason::failure, {.max_restarts = 9, .recovery = recovery}, {.round = {1, 0}});
  };
  EXPECT_EQ(step_under({.no_restart_on = {3}}), "end with 3: --no-restart-on lists status 3");
  EXPECT_EQ(step_under({.restart_on = {4}}), "end with 3: --restart-on does not list status 3");
  EXPECT_EQ(step_under({.max_attempts = 2}), "end with 3: --max-attempts is 2");
}

TEST(NextStep, ALossUsesNoRestartButAnAttempt) {
  constexpr auto loss = RoundEnd::Reason::loss;
  EXPECT_EQ(step_after(loss, {}, {}), "resize at attempt 1, stage 1");
  EXPECT_EQ(step_after(loss, {}, {}, /*has_quorum=*/false), "end with 3");
  EXPECT_EQ(step_after(loss, {.recovery = {.max_attempts = 1}}, {}), "end with 69");
}

TEST(NextStep, AJobGrowsOnlyIfThatRepeatsNoStageAndLeavesAnAttempt) {
  const History second_stage{.stages = 2, .round = {0, 1}};
  EXPECT_TRUE(may_grow({.nodes = 2, .recovery = {.min_nodes = 1}}, {}));
  EXPECT_FALSE(may_grow({.nodes = 2}, {}));
  EXPECT_FALSE(may_grow({.nodes = 2, .recovery = {.min_nodes = 1, .max_attempts = 1}}, {}));
  EXPECT_FALSE(may_grow({.nodes = 2, .recovery = {.min_nodes = 1}}, second_stage));
  EXPECT_TRUE(may_grow({.nodes = 2, .recovery = {.min_nodes = 1, .resumes_stage = true}}, second_stage));
}

}  // namespace
}  // namespace muster
