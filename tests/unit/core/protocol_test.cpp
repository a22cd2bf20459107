#include <gtest/gtest.h>

#include <random>
#include <set>

#include "rendezvous/coordinator.hpp"
#include "simulation.hpp"
#include "support.hpp"

namespace muster {
namespace {

using simulation::Life;
using simulation::Scenario;

Scenario scenario_of(std::uint64_t seed) {
  std::mt19937_64 random(seed);
  const auto below = [&](unsigned count) { return static_cast<int>(random() % count); };
  Scenario scenario{.seed = seed,
                    .trainers = 1 + below(5),
                    .servers = below(2) * below(3),
                    .evaluators = below(2),
                    .stages = 1 + below(3),
                    .faults = below(4),
                    .failure_percent = below(3) * 10,
                    .hang_percent = below(2) * 10,
                    .policy = {.join_timeout = 10s,
                               .peer_timeout = 3s,
                               .hang_timeout = 6s,
                               .grace = 1s,
                               .max_restarts = below(3),
                               .replicas_return = below(2) == 0}};
  scenario.policy.leader_decides = scenario.servers > 0;
  return scenario;
}

// Checks one schedule, and returns the status of its survivors: those that ran workers and came to no harm.
std::optional<int> survivors_status(const Scenario& scenario) {
  std::set<int> statuses;
  for (const Life& life : simulation::run(scenario)) {
    EXPECT_TRUE(life.harmed || life.outcome) << life.replica.name() << " never ends";
    // Nobody waits for an evaluator. It may miss a stage, give up on a leader that comes back after all, or see the
    // attempts begin again when every trainer has been replaced.
    if (life.replica.role == Role::evaluator) continue;
    EXPECT_TRUE(std::ranges::adjacent_find(life.rounds, std::greater_equal{}) == life.rounds.end())
        << life.replica.name() << " repeats a round";
    if (life.harmed || !life.outcome || life.rounds.empty()) continue;
    statuses.insert(life.outcome->status);
    const bool claims_all_stages = !life.outcome->failed() || life.outcome->status == simulation::evaluators_status;
    EXPECT_TRUE(!claims_all_stages || life.rounds.back().stage == scenario.stages - 1)
        << "the trainers have not had their last stage";
  }
  EXPECT_LE(statuses.size(), 1U);
  return statuses.empty() ? std::nullopt : std::optional(*statuses.begin());
}

TEST(Protocol, AlwaysEndsAndSurvivorsAgree) {
  std::map<int, int> seen;
  for (std::uint64_t seed = 0; seed < 10000 && !HasFailure(); ++seed) {
    SCOPED_TRACE(cat("seed ", seed));
    const Scenario scenario = scenario_of(seed);
    const auto status = survivors_status(scenario);
    EXPECT_TRUE(status == 0 || scenario.faults > 0 || scenario.failure_percent > 0 || scenario.hang_percent > 0);
    EXPECT_TRUE(status != exit_status::hung || scenario.hang_percent > 0) << "a healthy job was taken for hung";
    ++seen[status.value_or(-1)];
  }
  for (const int status : {0, 2, simulation::servers_status, simulation::evaluators_status, exit_status::unavailable,
                           exit_status::hung, 143})
    EXPECT_GT(seen[status], 25) << "too few end with " << status;
}

TEST(Protocol, TrafficPerReplicaGrowsAtMostLinearly) {
  const auto bytes_of_trainer_1 = [](int trainers) {
    std::size_t bytes = 0;
    for (const Life& life : simulation::run({.trainers = trainers, .policy = {.grace = 1s}})) {
      EXPECT_EQ(life.outcome, Outcome{});
      EXPECT_EQ(life.rosters_encoded, life.replica.is_leader() ? 1 : 0);
      if (life.replica.index == 1) bytes = life.bytes;
    }
    return bytes;
  };
  const std::size_t small = bytes_of_trainer_1(256);
  const std::size_t large = bytes_of_trainer_1(4096);
  std::cout << "bytes for each replica: " << small << " of 256, " << large << " of 4096\n";
  EXPECT_LE(large, 16 * small);
}

TEST(Roster, PlacesComeFromWhoIsThereAndNotFromIdentities) {
  const auto trainer = [](int index, int node, int workers) {
    return Offer{.replica = {Role::trainer, index}, .node = node, .workers = workers};
  };
  const Roster roster = make_roster({trainer(7, 5, 8), {.replica = {Role::ps, 0}}, trainer(0, 0, 4), trainer(3, 5, 8)});
  const auto place_of = [&](int index) {
    const Member& member = *roster.find({Role::trainer, index});
    return std::vector{member.node, member.first_rank, member.first_local_rank, member.workers};
  };
  EXPECT_EQ(place_of(0), (std::vector{0, 0, 0, 4}));
  EXPECT_EQ(place_of(3), (std::vector{1, 4, 0, 1}));
  EXPECT_EQ(place_of(7), (std::vector{1, 5, 1, 1}));
  EXPECT_EQ(roster.world_size(), 6);
  EXPECT_NE(roster.find({Role::ps, 0}), nullptr);
  EXPECT_EQ(roster.find({Role::trainer, 1}), nullptr);
  EXPECT_EQ(roster.find({Role::evaluator, 0}), nullptr);
}

TEST(Roster, OnlyWorkersOnTheSameCoresShareThem) {
  const auto bound_to = [](int index, std::uint64_t cores) {
    return Offer{.replica = {Role::trainer, index}, .cores = cores};
  };
  const Roster roster = make_roster({bound_to(0, 7), bound_to(1, 7), bound_to(2, 9)});
  EXPECT_EQ(roster.workers_on_cores_of(roster.trainers[0]), 2);
  EXPECT_EQ(roster.workers_on_cores_of(roster.trainers[2]), 1);
}

class Leader : public testing::Test, public Links {
 protected:
  void send(const std::vector<LinkId>& links, const Message& message) override {
    for (const LinkId link : links) last_[link] = message;
  }
  void close(LinkId /*link*/) override {}
  bool is_broken(LinkId link) override { return link == broken_; }
  void break_link(LinkId link) { broken_ = link; }

  void join(LinkId link, int index, const std::string& job = "job") {
    const Offer offer{.replica = {Role::trainer, index}, .node = index};
    tell(link, message::Hello{
                   .terms = {.job_id = job, .trainers = 2}, .offer = offer, .incarnation = link, .time_to_join = 1h});
    tell(link, message::Idle{{1024}});
  }
  void tell(LinkId link, const Message& message) { coordinator_.received(link, message); }
  void hang_up(LinkId link) { coordinator_.closed(link, "closed", Parting::certain); }
  void wait(Duration time) { coordinator_.tick(time); }
  /// Both replicas stay alive until then, and answer each survey. Returns the warnings that the leader has given.
  Strings run_until(Duration time) {
    Strings warnings;
    for (; now_ < time; now_ += 1s) {
      coordinator_.tick(now_);
      if (got<message::Survey>(1)) {
        const int id = std::get<message::Survey>(last_[1]).id;
        for (const LinkId link : {1, 2}) tell(link, message::Surveyed{id, {}});
      }
      if (got<message::Notice>(1)) warnings.push_back(std::get<message::Notice>(last_[1]).text);
      for (const LinkId link : {1, 2}) tell(link, message::Ping{});
    }
    return warnings;
  }
  template <class T>
  bool got(LinkId link) {
    return std::holds_alternative<T>(last_[link]);
  }

 private:
  Coordinator coordinator_{*this,
                           {.job_id = "job", .trainers = 2},
                           {.max_restarts = 1, .replicas_return = true, .declared = {2}},
                           silent_log()};
  std::map<LinkId, Message> last_;
  LinkId broken_ = 0;
  Time now_{};
};

TEST_F(Leader, RefusesAnotherJob) {
  join(1, 0);
  join(2, 1, "other");
  EXPECT_TRUE(got<message::Refused>(2));
  join(3, 1);
  EXPECT_TRUE(got<message::Start>(3));
}

TEST(NewLeader, CountsTheTimeLimitFromTheOldestReplicasStart) {
  struct Recorder : Links {
    void send(const std::vector<LinkId>& /*links*/, const Message& message) override { last = message; }
    void close(LinkId /*link*/) override {}
    Message last;
  } links;
  const Terms terms{.trainers = 2};
  Coordinator leader(links, terms, {.recovery = {.time_limit = 10s}, .declared = {2}}, silent_log());
  const Offer offer{.replica = {Role::trainer, 1}, .node = 1};
  leader.received(1, message::Hello{.terms = terms, .offer = offer, .time_to_join = 1h, .age = 9s});
  leader.tick(900ms);
  EXPECT_FALSE(std::holds_alternative<message::End>(links.last));
  leader.tick(1s);
  EXPECT_EQ(std::get<message::End>(links.last).outcome.status, exit_status::hung);
}

TEST(SuspendedLeader, CountsThePauseTowardsTheTimeLimit) {
  struct Recorder : Links {
    void send(const std::vector<LinkId>& /*links*/, const Message& message) override { last = message; }
    void close(LinkId /*link*/) override {}
    Duration time_left_out() override { return pause; }
    Message last;
    Duration pause{};
  } links;
  Coordinator leader(links, {}, {.recovery = {.time_limit = 10s}}, silent_log());
  leader.received(1, message::Hello{.time_to_join = 1h});
  leader.tick(1s);
  EXPECT_FALSE(std::holds_alternative<message::End>(links.last));
  links.pause = 9s;
  leader.tick(1s);
  EXPECT_EQ(std::get<message::End>(links.last).outcome.status, exit_status::hung);
}

TEST_F(Leader, IgnoresAnOlderAttempt) {
  join(1, 0);
  join(2, 1);
  const Message failure = message::Result{{0, 0}, Outcome::of(Outcome::Kind::worker, 3, "")};
  tell(2, failure);
  wait(3s);
  ASSERT_TRUE(got<message::Stop>(1));
  for (const LinkId link : {1, 2}) tell(link, message::Idle{{1024}});
  tell(2, failure);
  EXPECT_TRUE(got<message::Start>(1));
}

TEST_F(Leader, WarnsOnceOfALongSilenceAndEndsNothing) {
  join(1, 0);
  join(2, 1);
  EXPECT_THAT(run_until(2min), testing::IsEmpty());
  EXPECT_THAT(run_until(1h), testing::ElementsAre(testing::StartsWith("no worker has shown progress for 2m")));
  tell(2, message::AskStatus{});
  EXPECT_TRUE(got<message::Survey>(2));
}

TEST_F(Leader, GivesAJobThatHasBeenQuietBeforeMoreTime) {
  join(1, 0);
  join(2, 1);
  tell(2, message::Active{});
  run_until(1min);
  tell(2, message::Active{});
  EXPECT_THAT(run_until(5min), testing::IsEmpty());
  EXPECT_THAT(run_until(7min), testing::SizeIs(1));
}

TEST_F(Leader, WaitsForAReplicaWhoseOutputStillFlowsUnlessOneIsSignalled) {
  join(1, 0);
  join(2, 1);
  for (const LinkId link : {1, 2}) tell(link, message::Result{});
  tell(1, message::Done{});
  auto is_released_within = [this, now = Time{}](Duration time) mutable {
    for (const Time end = now + time; now < end; now += 1s) {
      for (const LinkId link : {1, 2}) tell(link, message::Active{});
      wait(now);
      if (got<message::Release>(2)) return true;
    }
    return false;
  };
  EXPECT_FALSE(is_released_within(10min));
  tell(1, message::Leaving{});
  EXPECT_TRUE(is_released_within(15s));
}

TEST_F(Leader, JudgesNoFailureWhileAReplicaMayYetConnectAgain) {
  join(1, 0);
  join(2, 1);
  break_link(2);
  tell(1, message::Result{{0, 0}, Outcome::of(Outcome::Kind::worker, 3, "")});
  wait(10s);
  EXPECT_FALSE(got<message::Stop>(1));
  break_link(0);
  wait(12s);
  EXPECT_TRUE(got<message::Stop>(1));
}

TEST_F(Leader, ReplacesAReplicaOnlyIfItFailsAPing) {
  join(1, 0);
  join(2, 1);
  join(3, 1);
  tell(2, message::Pong{3});
  EXPECT_TRUE(got<message::Refused>(3));
  join(4, 1);
  wait(6s);
  EXPECT_TRUE(got<message::Welcome>(4));
  EXPECT_TRUE(got<message::Stop>(1));
}

TEST_F(Leader, KeepsTheSeatOfAReplicaThatIsStillSaving) {
  join(1, 0);
  join(2, 1);
  tell(2, message::Leaving{Outcome::of(Outcome::Kind::signal, 143, "")});
  join(3, 1);
  run_until(20s);
  EXPECT_FALSE(got<message::Welcome>(3));
  hang_up(2);
  EXPECT_TRUE(got<message::Welcome>(3));
}

}  // namespace
}  // namespace muster
