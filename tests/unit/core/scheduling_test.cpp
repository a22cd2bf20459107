#include "job/scheduling.hpp"

#include <gmock/gmock.h>

#include "../simulated_loop.hpp"
#include "job/signal_receiver.hpp"
#include "rendezvous/messages.hpp"

namespace muster {
namespace {

constexpr std::int64_t unix_now = 1'800'000'000;

Habits ending_in(Duration time) { return {.scheduler = {.end_time = unix_now + time / 1s}}; }

TEST(Scheduling, WorkersAreNotKilledSoonerThanThePlatformWould) {
  const Policy policy{.grace = 27s};
  EXPECT_EQ(time_until_platform_kills({}, policy, unix_now), 10min);
  EXPECT_EQ(time_until_platform_kills(ending_in(20min), policy, unix_now), 20min + 30s);
  EXPECT_EQ(time_until_platform_kills(ending_in(-20s), policy, unix_now), 30s);
  EXPECT_EQ(time_until_platform_kills(ending_in(-1h), policy, unix_now), 10min) << "the job has been given more time";
  EXPECT_EQ(time_until_platform_kills(ending_in(5min), {.grace = 27s, .recovery = {.requeues = true}}, unix_now), 327s);
}

TEST(Scheduling, AJobStopsInTimeToSaveAndStillGetsToWork) {
  const auto plan = [](Policy policy, Duration left, bool is_grace_chosen) {
    stop_ahead_of_scheduler(policy, left, is_grace_chosen);
    return cat(duration_text(policy.recovery.time_limit), " and ", duration_text(policy.recovery.time_to_save));
  };
  EXPECT_EQ(plan({.grace = 27s}, 2h, false), "6895s and 5m");
  EXPECT_EQ(plan({.grace = 27s}, 1min, false), "30s and 27s");
  EXPECT_EQ(plan({.grace = 20min}, 2h, true), "5995s and 20m");
  EXPECT_EQ(plan({.grace = 27s, .recovery = {.time_limit = 1h}}, 2h, false), "60m and 0s");
}

TEST(Scheduling, ASignalIsToldWithTheTimeThatIsLeft) {
  EXPECT_EQ(describe_signal({}, SIGTERM, unix_now), "it was sent SIGTERM");
  EXPECT_THAT(describe_signal(ending_in(310s).scheduler, SIGTERM, unix_now), testing::HasSubstr(", 5m before"));
  EXPECT_THAT(describe_signal(ending_in(-9s).scheduler, SIGTERM, unix_now), testing::EndsWith("at its time limit"));
}

TEST(Scheduling, OnlyTimeAndUnfitNodesQueueAJobAgainAndNotForEver) {
  const Policy policy{.recovery = {.max_attempts = 9, .requeues = true}};
  const Outcome bug = Outcome::of(Outcome::Kind::worker, 1, "rank 0 exited");
  Outcome of_node = bug;
  of_node.error.is_of_node = true;
  const Outcome of_time = end_of_time(policy);
  const Outcome interruption{.kind = Outcome::Kind::signal, .signal = SIGINT, .stop = Outcome::Stop::by_scheduler};
  for (const Outcome& outcome : {bug, interruption, Outcome{}}) EXPECT_FALSE(calls_for_requeue(policy, outcome));
  for (const Outcome& outcome : {of_node, of_time}) EXPECT_TRUE(calls_for_requeue(policy, outcome));
  EXPECT_EQ(rule_against_requeue(policy, of_node, 8, {.ends_by_unfit_nodes = 2}), "");
  EXPECT_THAT(rule_against_requeue(policy, of_time, 0, {}), testing::HasSubstr("have not started"));
  EXPECT_EQ(rule_against_requeue(policy, of_time, 9, {}), "--max-attempts is 9");
  EXPECT_THAT(rule_against_requeue(policy, of_node, 4, {.ends_by_unfit_nodes = 3}), testing::HasSubstr("the program"));
}

struct ReceivedSignals : testing::Test {
  void through_init() { receiver.receive({.number = SIGTERM, .is_from_above = true}); }
  void directly() { receiver.receive({.number = SIGTERM, .is_from_above = true, .is_direct = true}); }
  std::string after(Duration time) {
    loop.run_for(time);
    return join(std::exchange(events, {}), ", ");
  }

  SimulatedLoop loop;
  Strings events;
  SignalReceiver receiver{loop, /*may_signal_every_process=*/true, [this](SignalReceiver::Signal signal) {
                            events.emplace_back(signal.has_reached_workers ? "to all" : "to us");
                          }};
};

TEST_F(ReceivedSignals, TwoCopiesAreOneInEitherOrder) {
  through_init();
  directly();
  EXPECT_EQ(after(1min), "to all");
  directly();
  through_init();
  EXPECT_EQ(after(1min), "to all");
}

TEST_F(ReceivedSignals, OneThatOnlyTheInitGetsIsPassedOn) {
  directly();
  EXPECT_EQ(after(1min), "to all");
  through_init();
  EXPECT_EQ(after(1s), "to us");
  receiver.receive({.number = SIGTERM, .is_direct = true});
  EXPECT_EQ(after(0s), "to us") << "as from pkill";
}

TEST_F(ReceivedSignals, AStopThatAnotherNodeHasHeardOfWaitsForThisOnesCopy) {
  receiver.await_own_stop([this] { events.emplace_back("stop"); });
  EXPECT_EQ(after(1s), "");
  directly();
  EXPECT_EQ(after(1min), "to all, stop");
}

TEST_F(ReceivedSignals, ThatWaitHasADeadline) {
  receiver.await_own_stop([this] { events.emplace_back("stop"); });
  EXPECT_EQ(after(3s), "stop");
}

}  // namespace
}  // namespace muster
