// Which quiet jobs are ended, and when, on a clock of the test's own.
#include "rendezvous/silence_watch.hpp"
#include "support.hpp"

namespace muster {
namespace {

using testing::HasSubstr;
using WorkerState = WorkerSnapshot::State;
/// What a rank looks like when the job has been quiet for that long.
using RankAt = std::function<WorkerSnapshot(Duration)>;

WorkerSnapshot asleep(Duration time) {
  return {.state = WorkerState::sleeping, .idle_for = time, .stack = {{"/app/train.py", 7, "main"}}, .still_for = time};
}

WorkerSnapshot computing(Duration time) {
  WorkerSnapshot worker = asleep(time);
  worker.idle_for = 0s;
  return worker;
}

// A backward pass, or a compilation below a jitted function.
WorkerSnapshot computing_in_framework(Duration time) {
  WorkerSnapshot worker = computing(time);
  worker.is_waiting = true;
  return worker;
}

RankAt waiting_in(const std::string& operation, Duration timeout = 10min, const std::string& group = "0") {
  return [=](Duration time) {
    WorkerSnapshot worker = computing_in_framework(time);  // NCCL and MPI spin.
    worker.is_in_collective = true;
    worker.groups = {
        {.group = group, .entered = 6, .waits_in = 6, .operation = operation, .waited = time, .timeout = timeout}};
    return worker;
  };
}

RankAt behind_in(const std::string& group, const RankAt& rank_at) {
  return [=](Duration time) {
    WorkerSnapshot worker = rank_at(time);
    worker.groups.push_back({.group = group, .entered = 5});
    return worker;
  };
}

RankAt in_state(WorkerState state) {
  return [=](Duration /*time*/) { return WorkerSnapshot{.state = state, .error = {.line = "ValueError: 17"}}; };
}

struct QuietJob {
  std::vector<RankAt> ranks;
  Policy policy{.ends_deadlocks = true};
  std::function<std::optional<message::Active>(Time)> progress_at;
  std::function<bool(Time)> is_link_broken;
  Strings warnings;

  /// Such as "124 after 2m", or "" if it still runs after three hours.
  std::string end() {
    SilenceWatch watch(policy, 0s);
    watch.note_progress({.has_collective = true});
    for (Time now = 1s; now < 3h; now += 1s) {
      watch.tick(now, is_link_broken && is_link_broken(now));
      if (const auto sign = progress_at ? progress_at(now) : std::nullopt) watch.note_progress(*sign);
      if (!watch.begin_look()) continue;
      const SilenceWatch::Ruling ruling = watch.rule_on(snapshot_at(now));
      if (!ruling.warning.empty()) warnings.push_back(duration_text(now));
      if (ruling.hang) return cat(ruling.hang->status, " after ", duration_text(now));
    }
    return "";
  }

  [[nodiscard]] JobSnapshot snapshot_at(Time now) const {
    JobSnapshot job;
    for (const RankAt& rank_at : ranks) {
      job.workers.push_back(rank_at(now));
      job.workers.back().rank = static_cast<int>(job.workers.size()) - 1;
    }
    return job;
  }
};

std::string end_of(std::vector<RankAt> ranks) { return QuietJob{std::move(ranks)}.end(); }

TEST(HangTimeoutAuto, EndsACertainDeadlockAfterTwoMinutes) {
  EXPECT_EQ(end_of({waiting_in("all-reduce"), in_state(WorkerState::failing)}), "124 after 2m");
  EXPECT_EQ(end_of({waiting_in("all-reduce"), in_state(WorkerState::finished)}), "124 after 2m");
  EXPECT_EQ(end_of({waiting_in("all-reduce"), waiting_in("barrier")}), "124 after 2m");
  EXPECT_EQ(
      end_of({behind_in("b", waiting_in("barrier", 10min, "a")), behind_in("a", waiting_in("barrier", 10min, "b"))}),
      "124 after 2m");
}

TEST(HangTimeoutAuto, AThreadThatGoesOnPrintingHidesNoDeadlock) {
  QuietJob job{.ranks = {waiting_in("all-reduce"), waiting_in("barrier")},
               .progress_at = [](Time) { return message::Active{}; }};
  EXPECT_EQ(job.end(), "124 after 2m");
}

TEST(HangTimeoutAuto, AnAwaitedRankMayDoNothingForHalfAnHourAndForTheGroupsTimeout) {
  EXPECT_EQ(end_of({waiting_in("barrier"), behind_in("0", asleep)}), "124 after 1801s");
  EXPECT_EQ(end_of({waiting_in("barrier", 2h), behind_in("0", asleep)}), "124 after 7201s");
}

TEST(HangTimeoutAuto, EndsNoHealthyJob) {
  const RankAt polling = behind_in("0", [](Duration time) {
    WorkerSnapshot worker = asleep(time);
    worker.since_progress = 1min;
    return worker;
  });
  const RankAt preprocessing = behind_in("0", computing);
  const std::map<std::string, std::vector<RankAt>> jobs = {
      {"preprocessing, or a long checkpoint", {preprocessing, waiting_in("barrier"), waiting_in("barrier")}},
      {"a save after another rank has left", {preprocessing, waiting_in("barrier"), in_state(WorkerState::finished)}},
      {"a long compile", {computing_in_framework, computing_in_framework}},
      {"a long compile after another rank has left", {computing_in_framework, in_state(WorkerState::finished)}},
      {"a slow transfer", {waiting_in("broadcast"), waiting_in("broadcast")}},
      {"a chain of waits that ends in work",
       {waiting_in("barrier", 10min, "a"), behind_in("a", waiting_in("barrier")), preprocessing}},
      {"a rank that polls and tells how far it is", {polling, waiting_in("barrier")}},
      {"sleep infinity", {asleep, asleep}},
      {"an upload after an exception, for which nobody waits", {in_state(WorkerState::failing), asleep}}};
  for (const auto& [name, ranks] : jobs) EXPECT_EQ(end_of(ranks), "") << name;
}

TEST(SilenceWatch, ASilentTrainingLoopIsNeverEndedOrWarnedOf) {
  for (const Policy& policy : {Policy{.ends_deadlocks = true}, Policy{.hang_timeout = 2s}}) {
    QuietJob job{{waiting_in("all-reduce"), waiting_in("barrier")}, policy, [](Time) {
                   return message::Active{.has_collective = true};
                 }};
    EXPECT_EQ(job.end(), "");
    EXPECT_THAT(job.warnings, testing::IsEmpty());
  }
}

TEST(SilenceWatch, WarnsOnceAndThenDeclaresAHang) {
  QuietJob job{{asleep}, {.hang_timeout = 10min}};
  EXPECT_EQ(job.end(), "124 after 601s");
  EXPECT_THAT(job.warnings, testing::ElementsAre("121s"));
}

TEST(SilenceWatch, OffEndsNothing) {
  EXPECT_EQ((QuietJob{{waiting_in("all-reduce"), waiting_in("barrier")}, {}}.end()), "");
}

TEST(SilenceWatch, ABrokenLinkOnlyPausesTheClock) {
  QuietJob job{
      .ranks = {asleep}, .policy = {.hang_timeout = 6s}, .is_link_broken = [](Time now) { return now % 2s == 0s; }};
  EXPECT_EQ(job.end(), "124 after 13s");
}

TEST(SilenceWatch, AFrozenNodeIsLeftToBeLost) {
  EXPECT_EQ((QuietJob{{waiting_in("barrier"), in_state(WorkerState::unreachable)}, {.hang_timeout = 5s}}.end()), "");
}

TEST(SilenceWatch, TheJournalGetsTheFirstProgressAndThenOneEachMinute) {
  const Policy policy;
  SilenceWatch watch(policy, 0s);
  for (Time now = 0s; now < 1h; now += 1s) {
    watch.tick(now, /*is_paused=*/false);
    EXPECT_EQ(watch.note_progress({}), now % 1min == 0s);
  }
}

TEST(SilenceWatch, KeepsTheDeadlockForAJobThatIsStoppedSooner) {
  const QuietJob job{{waiting_in("barrier"), in_state(WorkerState::failing)}};
  SilenceWatch watch(job.policy, 0s);
  watch.tick(30s, /*is_paused=*/false);
  ASSERT_TRUE(watch.begin_look());
  watch.rule_on(job.snapshot_at(30s));
  EXPECT_THAT(watch.deadlock().value().summary, HasSubstr("rank 1 () has raised ValueError: 17"));
}

}  // namespace
}  // namespace muster
