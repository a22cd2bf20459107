// Which nodes are left out, through the protocol's simulation.
#include <random>

#include "rendezvous/fitness.hpp"
#include "simulation.hpp"
#include "support.hpp"

namespace muster {
namespace {

using simulation::Life;
using testing::ElementsAre;
using testing::IsEmpty;
using ResultOf = std::function<std::optional<Outcome>(int node, const Roster&)>;

Outcome bug_on(int node) {
  Outcome outcome = Outcome::of(Outcome::Kind::worker, 1, "failed");
  outcome.node = node;
  outcome.host = cat("host-", node);
  return outcome;
}

Outcome hardware_error_on(int node) {
  Outcome outcome = bug_on(node);
  outcome.error = {.cause = "the GPU's hardware has failed", .is_of_node = true};
  return outcome;
}

// While one of them trains, the others wait for it, as they do under NCCL.
ResultOf with_bad_nodes(const std::set<int>& bad, Outcome (*failure_on)(int) = hardware_error_on) {
  return [=](int node, const Roster& roster) -> std::optional<Outcome> {
    if (bad.contains(node)) return failure_on(node);
    const auto is_bad = [&](const Member& member) { return bad.contains(member.platforms_node); };
    if (std::ranges::any_of(roster.trainers, is_bad)) return std::nullopt;
    return Outcome{};
  };
}

ResultOf with_bad_rank(int rank, Outcome (*failure_on)(int)) {
  return [=](int node, const Roster& roster) -> std::optional<Outcome> {
    if (roster.find({Role::trainer, node})->first_rank == rank) return failure_on(node);
    return std::nullopt;
  };
}

struct Ended {
  Outcome outcome;
  std::shared_ptr<const Roster> last;
  std::set<int> used;  // The nodes that have trained.

  [[nodiscard]] std::vector<int> nodes_by_rank() const {
    std::vector<int> nodes(last->node_count());
    for (const Member& member : last->trainers) nodes.at(member.node) = member.platforms_node;
    return nodes;
  }
};

Ended run_job(int nodes, const Recovery& recovery, int max_restarts, ResultOf result_of, std::uint64_t seed = 0) {
  const std::vector<Life> lives =
      simulation::run({.seed = seed,
                       .trainers = nodes,
                       .policy = {.grace = 1s, .max_restarts = max_restarts, .nodes = nodes, .recovery = recovery},
                       .result_of = std::move(result_of)});
  Ended ended{.outcome = lives.front().outcome.value()};
  for (const Life& life : lives) {
    EXPECT_EQ(life.outcome, ended.outcome) << life.replica.name();
    if (life.rosters.empty()) continue;
    ended.used.insert(life.replica.index);
    if (!ended.last || ended.last->round < life.rosters.back()->round) ended.last = life.rosters.back();
  }
  return ended;
}

TEST(UnfitNodes, ASpareTakesTheRanksOfAnyNodeWithAHardwareErrorAndNoRestartIsUsed) {
  for (const int bad : {0, 1, 2}) {
    const Ended job = run_job(4, {.spares = 1}, 0, with_bad_nodes({bad}));
    std::vector<int> expected = {0, 1, 2};
    expected[bad] = 3;
    EXPECT_EQ(job.outcome.text(), "success");
    EXPECT_EQ(job.nodes_by_rank(), expected);
    EXPECT_EQ(job.last->round.attempt, 1);
    EXPECT_THAT(job.outcome.unfit_hosts, ElementsAre(cat("host-", bad)));
  }
}

TEST(UnfitNodes, WithoutASpareTheJobShrinksOrElseEndsAtOnce) {
  EXPECT_THAT(run_job(3, {.min_nodes = 2}, 0, with_bad_nodes({0})).nodes_by_rank(), ElementsAre(1, 2));
  const Ended job = run_job(3, {}, 3, with_bad_nodes({1}));
  EXPECT_EQ(job.last->round.attempt, 0);
  EXPECT_TRUE(job.outcome.error.is_of_node);
  EXPECT_THAT(job.outcome.unfit_hosts, ElementsAre("host-1"));
}

TEST(UnfitNodes, ANodeThatAloneIsBlamedTwiceRunningLeavesOnlyForASpare) {
  const Ended job = run_job(4, {.spares = 1}, 1, with_bad_nodes({1}, bug_on));
  EXPECT_EQ(job.outcome.text(), "success");
  EXPECT_THAT(job.nodes_by_rank(), ElementsAre(0, 3, 2));
  EXPECT_THAT(run_job(3, {.min_nodes = 2}, 3, with_bad_nodes({1}, bug_on)).outcome.unfit_hosts, IsEmpty());
}

TEST(UnfitNodes, ABugOnEveryRankUsesNoSpare) {
  for (std::uint64_t seed = 0; seed < 50; ++seed) {
    for (Outcome (*const failure_on)(int) : {bug_on, hardware_error_on}) {
      const Ended job = run_job(4, {.spares = 2}, 5, with_bad_nodes({0, 1, 2, 3}, failure_on), seed);
      EXPECT_THAT(job.used, ElementsAre(0, 1));
      EXPECT_THAT(job.outcome.unfit_hosts, IsEmpty());
      EXPECT_FALSE(job.outcome.error.is_of_node);
    }
  }
}

TEST(UnfitNodes, SwappingStopsWhenTheFaultFollowsTheRank) {
  for (Outcome (*const failure_on)(int) : {bug_on, hardware_error_on}) {
    for (const int rank : {0, 1}) {
      const Ended job = run_job(7, {.spares = 4}, 6, with_bad_rank(rank, failure_on));
      EXPECT_THAT(job.used, ElementsAre(0, 1, 2, 3));
      EXPECT_THAT(job.outcome.unfit_hosts, IsEmpty());
      EXPECT_EQ(job.last->restarts, 6);
    }
  }
}

TEST(UnfitNodes, AStandInThatLastsFarLongerHasAFaultOfItsOwn) {
  for (const Duration age : {Duration(30s), Duration(1h)}) {
    Fitness fitness;
    fitness.drop(hardware_error_on(1), 20s);
    fitness.seat_newcomers({5});
    fitness.note_relapses({hardware_error_on(5)}, age);
    EXPECT_EQ(fitness.is_programs_fault(hardware_error_on(5)), age == 30s);
  }
}

TEST(UnfitNodes, Of1024NodesEveryBadOneLeavesAndNoGoodOne) {
  constexpr int nodes = 1024;
  for (std::uint64_t seed = 0; seed < 3; ++seed) {
    std::mt19937_64 random(seed);
    std::set<int> bad = {0, nodes - 32};  // The leader, and the first spare.
    while (bad.size() < 21) bad.insert(static_cast<int>(random() % (nodes - 32)));
    const Ended job = run_job(nodes, {.spares = 32}, 0, with_bad_nodes(bad), seed);
    Strings hosts;
    for (const int node : bad) hosts.push_back(cat("host-", node));
    EXPECT_EQ(job.outcome.text(), "success");
    EXPECT_THAT(job.outcome.unfit_hosts, testing::UnorderedElementsAreArray(hosts));
  }
}

}  // namespace
}  // namespace muster
