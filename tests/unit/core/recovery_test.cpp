// Shrinking, growing, spares and the limits on attempts, through the protocol's simulation.
#include <gtest/gtest.h>

#include <random>
#include <set>

#include "simulation.hpp"
#include "support.hpp"

namespace muster {
namespace {

simulation::Scenario elastic_scenario(std::uint64_t seed) {
  std::mt19937_64 random(seed);
  const auto below = [&](int count) { return static_cast<int>(random() % static_cast<unsigned>(count)); };
  const int nodes = 2 + below(5);
  const int per_node = 1 + below(4) / 3;
  Recovery recovery{.spares = below(2) * below(nodes),
                    .last_call = below(3) * 700ms,
                    .max_attempts = below(2) * below(4),
                    .restart_delay = below(2) * 500ms,
                    .resumes_stage = below(2) == 0,
                    .time_limit = below(8) == 0 ? 6s : 0s};
  if (recovery.spares == 0 || below(2) == 0) recovery.min_nodes = 1 + below(nodes - std::max(1, recovery.spares));
  const int servers = below(4) / 3;
  return {.seed = seed,
          .trainers = nodes * per_node,
          .servers = servers,
          .evaluators = below(2),
          .stages = 1 + below(4),
          .faults = below(5),
          .failure_percent = below(2) * 5,
          .policy = {.join_timeout = 30s,
                     .peer_timeout = 3s,
                     .hang_timeout = 6s,
                     .grace = 1s,
                     .max_restarts = below(3),
                     .replicas_return = below(2) == 0,
                     .leader_decides = servers > 0,
                     .nodes = nodes,
                     .recovery = recovery},
          .replicas_per_node = per_node,
          .late = below(3)};
}

std::vector<Replica> trainers_of(const Roster& roster) {
  std::vector<Replica> trainers;
  for (const Member& member : roster.trainers) trainers.push_back(member.replica);
  return trainers;
}

void check_roster(const Roster& roster, const simulation::Scenario& scenario) {
  const Policy& policy = scenario.policy;
  EXPECT_GE(roster.node_count(), policy.least_nodes());
  EXPECT_LE(roster.node_count(), policy.most_nodes());
  EXPECT_TRUE(roster.head().replica.is_leader());
  EXPECT_EQ(std::ssize(roster.servers), scenario.servers);
  EXPECT_THAT(roster.node_sizes, testing::Each(scenario.replicas_per_node)) << "a part of a node";
  EXPECT_TRUE(policy.recovery.max_attempts == 0 || roster.round.attempt < policy.recovery.max_attempts);
  EXPECT_TRUE(!roster.opens_attempt || roster.round.stage == 0 || policy.recovery.resumes_stage);
  EXPECT_TRUE(roster.restarts == 0 || scenario.failure_percent > 0) << "a loss has used up a restart";
  int rank = 0;
  for (const Member& member : roster.trainers) EXPECT_EQ(member.first_rank, rank++);
}

// By the leader's incarnation and the attempt. A new leader can know only of attempts that a survivor has seen.
using Attempts = std::map<std::pair<std::uint64_t, int>, std::vector<Replica>>;

Attempts check_rounds(const std::vector<simulation::Life>& lives, const simulation::Scenario& scenario) {
  Attempts attempts;
  for (const simulation::Life& life : lives) {
    if (life.replica.role == Role::evaluator) continue;
    EXPECT_TRUE(std::ranges::adjacent_find(life.rounds, std::greater_equal{}) == life.rounds.end())
        << life.replica.name() << " repeats a round";
    for (const auto& roster : life.rosters) {
      check_roster(*roster, scenario);
      EXPECT_NE(roster->find(life.replica), nullptr);
      const auto [known, is_new] = attempts.try_emplace({roster->secret, roster->round.attempt}, trainers_of(*roster));
      EXPECT_EQ(known->second, trainers_of(*roster)) << "two rosters for attempt " << roster->round.attempt;
    }
  }
  return attempts;
}

void count_changes(const Attempts& attempts, std::map<std::string, int>& seen) {
  for (const auto& [attempt, trainers] : attempts) {
    const auto next = attempts.find({attempt.first, attempt.second + 1});
    if (next == attempts.end()) continue;
    if (next->second.size() < trainers.size()) ++seen["shrinks"];
    if (next->second.size() > trainers.size()) ++seen["grows"];
    if (next->second.size() == trainers.size() && next->second != trainers) ++seen["takes a spare"];
  }
}

std::string endings_of(const std::vector<simulation::Life>& lives) {
  std::string text;
  for (const simulation::Life& life : lives) {
    text += cat(life.replica.name(), life.harmed ? ", harmed, " : ", ", life.rounds.size(),
                " rounds: ", life.outcome ? life.outcome->text() : "no outcome", '\n');
  }
  return text;
}

// A leader that comes back when all witnesses have gone begins anew, so each leader's replicas are compared apart.
void check_endings(const std::vector<simulation::Life>& lives, const simulation::Scenario& scenario,
                   std::map<std::string, int>& seen) {
  std::map<std::uint64_t, int> statuses;
  for (const simulation::Life& life : lives) {
    EXPECT_TRUE(life.harmed || life.outcome) << life.replica.name() << " never ends";
    if (life.harmed || !life.outcome || life.last_leader == 0 || life.replica.role == Role::evaluator) continue;
    const Outcome& outcome = *life.outcome;
    if (life.rounds.empty() && !outcome.failed()) ++seen["a spare succeeds"];
    if (contains(outcome.summary, "--max-attempts")) ++seen["runs out of attempts"];
    if (contains(outcome.summary, "--time-limit")) ++seen["runs out of time"];
    // A replica that waits for a new leader has only its own clock to go by.
    if (scenario.policy.recovery.time_limit > 0s) continue;
    EXPECT_EQ(statuses.try_emplace(life.last_leader, outcome.status).first->second, outcome.status)
        << endings_of(lives);
    EXPECT_TRUE(!outcome.failed() || scenario.faults > 0 || scenario.failure_percent > 0) << endings_of(lives);
    EXPECT_NE(outcome.status, exit_status::hung) << "a healthy job was taken for hung";
  }
}

TEST(Protocol, ShrinksGrowsAndTakesSparesWithinItsBoundsAndAlwaysEnds) {
  std::map<std::string, int> seen;
  for (std::uint64_t seed = 0; seed < 10000 && !HasFailure(); ++seed) {
    SCOPED_TRACE(cat("seed ", seed));
    const simulation::Scenario scenario = elastic_scenario(seed);
    const std::vector<simulation::Life> lives = simulation::run(scenario);
    count_changes(check_rounds(lives, scenario), seen);
    check_endings(lives, scenario, seen);
  }
  for (const char* what :
       {"shrinks", "grows", "takes a spare", "a spare succeeds", "runs out of attempts", "runs out of time"}) {
    std::cout << what << ": " << seen[what] << '\n';
    EXPECT_GT(seen[what], 100) << what;
  }
}

std::vector<simulation::Shift> shifts_of(const std::vector<simulation::Life>& lives) {
  std::vector<simulation::Shift> shifts;
  for (const simulation::Life& life : lives) shifts.insert(shifts.end(), life.shifts.begin(), life.shifts.end());
  return shifts;
}

// Leaders that no replica of an earlier one has reached, and that so take the job for a new one.
std::set<std::uint64_t> uninformed_leaders(const std::vector<simulation::Shift>& shifts) {
  std::set<std::uint64_t> leaders;
  for (const simulation::Shift& shift : shifts) {
    if (shift.round.attempt == 0) leaders.insert(shift.leader);
  }
  return leaders;
}

void expect_no_overlap(const std::vector<simulation::Shift>& shifts) {
  const std::set<std::uint64_t> uninformed = uninformed_leaders(shifts);
  for (const simulation::Shift& one : shifts) {
    for (const simulation::Shift& other : shifts) {
      if (one.leader == other.leader && one.round.attempt == other.round.attempt) continue;
      const simulation::Shift& later = one.start > other.start ? one : other;
      if (one.leader != other.leader && uninformed.contains(later.leader)) continue;
      EXPECT_TRUE(one.end <= other.start || other.end <= one.start)
          << one.round.text() << " has workers from " << one.start.count() << " to " << one.end.count() << " ms, and "
          << other.round.text() << " from " << other.start.count() << " to " << other.end.count() << " ms";
    }
  }
}

TEST(Protocol, TwoAttemptsNeverHaveWorkersAtOnceUnderSuspensionsAndPartitions) {
  std::ptrdiff_t fenced = 0;
  for (std::uint64_t seed = 0; seed < 10000 && !HasFailure(); ++seed) {
    SCOPED_TRACE(cat("seed ", seed));
    simulation::Scenario scenario = elastic_scenario(seed);
    scenario.outages = 1 + static_cast<int>(seed % 3);
    scenario.policy.grace = seed % 2 == 0 ? 1s : 8s;
    const std::vector<simulation::Life> lives = simulation::run(scenario);
    for (const simulation::Life& life : lives) EXPECT_TRUE(life.harmed || life.outcome) << endings_of(lives);
    const std::vector<simulation::Shift> shifts = shifts_of(lives);
    expect_no_overlap(shifts);
    fenced += std::ranges::count(shifts, StopReason::stale, &simulation::Shift::reason);
  }
  EXPECT_GT(fenced, 1000);
}

}  // namespace
}  // namespace muster
