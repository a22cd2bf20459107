// Memory that runs out, a loss that is not finite, and what faults have cost.
#include "generators.hpp"
#include "pattern/line_pattern.hpp"
#include "report/loss_watch.hpp"
#include "report/scoreboard.hpp"
#include "support.hpp"
#include "watch/memory_trend.hpp"

namespace muster {
namespace {

using testing::HasSubstr;

// Rank 0 stays at 100 of the node's 1,000 MiB. Returns such as "rank 1 at 500 MiB", or "".
std::string leak_in(Duration length, const std::function<double(double)>& mebibytes_at_share_of_time) {
  constexpr std::int64_t mebibyte = 1 << 20;
  MemoryTrend trend;
  for (Duration age = 1s; age <= length; age += std::clamp<Duration>(age / 60, 1s, 5s)) {
    const std::int64_t bytes = std::llround(mebibytes_at_share_of_time(1.0 * age / length) * mebibyte);
    const auto leak = trend.add(age, {{0, 100 * mebibyte}, {1, bytes}}, {100 * mebibyte + bytes, 1000 * mebibyte});
    if (leak) return cat("rank ", leak->rank, " at ", leak->bytes / mebibyte / 100 * 100, " MiB");
  }
  return "";
}

TEST(MemoryTrend, NamesALeakOfAMinuteOrOfAWeekWellBeforeTheLimit) {
  for (const Duration length : {Duration(1min), Duration(168h)})
    EXPECT_EQ(leak_in(length, [](double time) { return 100 + 800 * time; }), "rank 1 at 500 MiB");
}

TEST(MemoryTrend, SaysNothingOfLeapsOfSwingsOrOfGrowthThatIsFarTooSlow) {
  EXPECT_EQ(leak_in(1h, [](double time) { return time < 0.3 ? 200 : 850; }), "");
  EXPECT_EQ(leak_in(1h, [](double time) { return 700 + 100 * std::sin(time * 4e4); }), "");
  EXPECT_EQ(leak_in(1h, [](double time) { return 700 + 10 * time; }), "");
}

TEST(LossWatch, OnlyALossThatStaysNotFiniteCounts) {
  LossWatch watch;
  for (int step = 0; step < 14; ++step) {
    const double loss = step % 2 == 0 || step >= 10 ? NAN : 1;
    for (const char* name : {"loss_scale", "best_val_loss", "grad_norm"}) watch.add({name, INFINITY, step});
    for (int rank = 0; rank < 8; ++rank) watch.add({"train/Loss", loss, step});
    ASSERT_EQ(watch.divergence(/*has_ended=*/false), "") << step;
  }
  EXPECT_THAT(watch.divergence(/*has_ended=*/true), HasSubstr("from step 10"));
  watch.add({"train/Loss", INFINITY, 14});
  EXPECT_EQ(watch.divergence(false), "`train/Loss` is not finite (NaN or infinite) from step 10");
}

TEST(Progress, OnlyTimesAreTakenOutOfALine) {
  EXPECT_EQ(without_times("2026-12-31 09:30:00,250 (autoscaler +1m35s) wait 25 seconds"), "  (autoscaler +) wait ");
  for (const char* line : {"step 7", "loss 0.25", "12 samples", "shard 3/8", "epoch:12", "took 0.51s", "510ms/step"})
    EXPECT_EQ(without_times(line), line);
}

TEST(Timeline, TellsAHangFromItsRestartAndFromTheStepsThatAreDoneAgain) {
  Timeline timeline;
  timeline.start(0);
  timeline.progress(0);
  for (int step = 10; step <= 130; step += 10) timeline.reach_step(step, "loss", step);
  timeline.stop(190, Timeline::End::hang, 60, /*is_of_job=*/false);
  timeline.start(195);
  timeline.progress(200);
  for (int step = 110; step <= 200; step += 10) timeline.reach_step(100 + step, "loss", step);
  timeline.stop(300, Timeline::End::orderly, 0, /*is_of_job=*/true);
  const Timeline::Costs costs = timeline.costs(400);
  EXPECT_EQ(costs.seconds.at(JobActivity::hung), 60);
  EXPECT_EQ(costs.seconds.at(JobActivity::restarting), 10);
  EXPECT_EQ(costs.steps_done_again, 30);
  EXPECT_DOUBLE_EQ(costs.goodput, 200.0 / 300);
}

TEST(Timeline, StepsThatEachEpochCountsAnewAreNotDoneAgain) {
  Timeline timeline;
  timeline.progress(0);
  for (int time = 0; time < 100; ++time) timeline.reach_step(time, "loss", time % 10);
  EXPECT_EQ(timeline.costs(100).goodput, 1);
}

TEST(Scoreboard, ANodeThatIsTakenBackIsNoLongerCountedAsUnfit) {
  Scoreboard board(Redactor(Environment{}), [] { return 1.0; });
  for (const char* replica : {"trainer 1", "trainer 2", "trainer 2"})
    board.record({.kind = JobEvent::Kind::unfit, .replica = replica});
  EXPECT_THAT(board.text(), HasSubstr("muster_unfit_nodes 2"));
  board.record({.kind = JobEvent::Kind::reserve, .replica = "trainer 1"});
  EXPECT_THAT(board.text(), HasSubstr("muster_unfit_nodes 1"));
}

RC_GTEST_PROP(Scoreboard, AnyNameStaysInsideItsLabel, (const std::string& name)) {
  Scoreboard board(Redactor(Environment{}), [] { return 1.0; });
  board.record(Metrics{{name, 0.5, 3}});
  const LinePattern sample(R"(^(# (HELP|TYPE) .*|muster_\w+(\{\w+="([^"\\]|\\["\\n])*"\})? [\d.]+)$)");
  for (const std::string& line : split(board.text(), "\n")) RC_ASSERT(sample.find_in(line).has_value());
}

}  // namespace
}  // namespace muster
