// No process is started here. The stop's effects are written down, and time is whatever a test says.
#include <csignal>
#include <set>

#include "generators.hpp"
#include "stop/stop_sequence.hpp"
#include "stop/stuck_workers.hpp"
#include "support.hpp"

namespace muster {
namespace {

using Part = StopSequence::Part;

constexpr Duration grace_of_stops = 30s;

struct RecordedStop final : StopSequence::Effects {
  using CommandId = StopSequence::CommandId;

  explicit RecordedStop(const std::vector<Part>& parts)
      : sequence(*this, parts, grace_of_stops, patience_for_work(grace_of_stops)) {
    for (CommandId id = 0; id < parts.size(); ++id) alive.insert(id);
    programs = alive;
  }

  void prepare_signals() override {}
  void signal_program(CommandId id, int signal) override {
    if (alive.contains(id)) effects.push_back(cat(signal_name(signal), " to ", id));
  }
  void signal_service(CommandId id) override { signal_program(id, SIGTERM); }
  void signal_held(CommandId /*id*/) override {}
  void signal_spared(CommandId id) override {
    if (alive.contains(id)) effects.push_back(cat("signal the rest of ", id));
  }
  bool is_program_alive(CommandId id) override { return programs.contains(id); }
  bool is_alive(CommandId id) override { return alive.contains(id); }
  StopSequence::Remains remains() override { return left; }
  Activity activity() override { return doing; }
  void tell_of_wait() override { effects.emplace_back("tell of wait"); }
  void signal_leftovers(LeftoverKind kind) override {
    if (left.kind == kind) effects.emplace_back("signal leftovers");
  }
  void cut_off() override { effects.emplace_back("cut off"); }
  void kill() override { effects.emplace_back("kill"); }

  /// The effects since the last call.
  std::string take() { return join(std::exchange(effects, {}), ", "); }

  void stop(StopReason reason, int signal = SIGTERM) { sequence.stop(reason, signal, now); }
  void end(CommandId id) {
    programs.erase(id);
    alive.erase(id);
  }
  void wait(Duration time) {
    for (const auto end = now + time; now < end;) {
      now = std::min(now + 100ms, end);
      sequence.tick(now);
    }
  }

  Strings effects;
  std::set<CommandId> alive;
  std::set<CommandId> programs;
  StopSequence::Remains left;
  Activity doing = Activity::none;
  Clock::time_point now;
  StopSequence sequence;
};

TEST(Stop, ASaveMayTakeAsLongAsThePlatformAllows) {
  RecordedStop stop({Part::worker});
  stop.sequence.allow_saves(10min);
  stop.stop(StopReason::planned);
  stop.wait(10min - 1s);
  EXPECT_EQ(stop.take(), "SIGTERM to 0");
  stop.wait(1s);
  EXPECT_EQ(stop.take(), "cut off, kill");
}

TEST(Stop, GivesTheWholeGraceAfterAFailureAsAfterASignal) {
  for (const StopReason reason : {StopReason::failure, StopReason::planned}) {
    RecordedStop stop({Part::worker});
    stop.stop(reason, SIGINT);
    stop.wait(grace_of_stops - 1ms);
    EXPECT_EQ(stop.take(), "SIGINT to 0");
    stop.wait(1ms);
    EXPECT_EQ(stop.take(), "cut off, kill");
  }
}

TEST(Stop, KillsStaleWorkersWithoutAskingThemToSave) {
  RecordedStop stop({Part::worker});
  stop.stop(StopReason::stale);
  EXPECT_EQ(stop.take(), "kill");
}

TEST(Stop, SignalsOnceAndCutsASaveShortOnlyIfItHasBecomeStale) {
  RecordedStop stop({Part::worker});
  stop.stop(StopReason::failure);
  stop.stop(StopReason::planned);
  stop.wait(1s);
  EXPECT_EQ(stop.take(), "SIGTERM to 0");
  stop.stop(StopReason::stale);
  EXPECT_EQ(stop.take(), "kill");
}

TEST(Stop, TouchesNothingOfAWorkerWhileItsProgramSaves) {
  RecordedStop stop({Part::worker});
  stop.stop(StopReason::planned);
  stop.wait(20s);
  EXPECT_EQ(stop.take(), "SIGTERM to 0");
  stop.programs.clear();
  stop.wait(500ms);
  EXPECT_EQ(stop.take(), "signal the rest of 0");
}

TEST(Stop, KeepsTheServicesWhileTheirDriverSaves) {
  RecordedStop stop({Part::service, Part::worker});
  stop.stop(StopReason::planned);
  stop.wait(5s);
  EXPECT_EQ(stop.take(), "SIGTERM to 1");
  stop.end(1);
  stop.wait(10ms);
  EXPECT_EQ(stop.take(), "SIGTERM to 0");
}

TEST(Stop, IsOverAtOnceIfNothingIsLeft) {
  RecordedStop stop({Part::worker});
  stop.end(0);
  stop.stop(StopReason::finished);
  EXPECT_EQ(stop.take(), "kill");
}

TEST(Stop, AwaitsWhatASuccessfulWorkerLeftForTheGraceAndWhileItMovesData) {
  const std::map<Activity, Duration> waits = {
      {Activity::none, grace_of_stops}, {Activity::trickle, 10min}, {Activity::flow, 1h}};
  for (const auto& [activity, time] : waits) {
    RecordedStop stop({Part::worker});
    stop.end(0);
    stop.left.kind = LeftoverKind::program;
    stop.doing = activity;
    stop.stop(StopReason::finished);
    stop.wait(time - 1ms);
    EXPECT_EQ(stop.take(), "tell of wait");
    stop.wait(1ms);
    EXPECT_EQ(stop.take(), "signal leftovers");
    stop.wait(grace_of_stops);
    EXPECT_EQ(stop.take(), "cut off, kill");
  }
}

TEST(Stop, ASignalEndsTheWaitForAnUploadWithinTheGrace) {
  RecordedStop stop({Part::worker});
  stop.end(0);
  stop.left.kind = LeftoverKind::program;
  stop.doing = Activity::flow;
  stop.stop(StopReason::finished);
  stop.wait(1min);
  stop.stop(StopReason::planned);
  stop.wait(grace_of_stops);
  EXPECT_EQ(stop.take(), "tell of wait, signal leftovers, cut off, kill");
}

TEST(Stop, AFilterThatMovesDataOutlivesTheGraceOfAProgramThatHeldItsPipe) {
  RecordedStop stop({Part::worker});
  stop.end(0);
  stop.left.kind = LeftoverKind::program;
  stop.stop(StopReason::finished);
  stop.wait(grace_of_stops + 1s);
  EXPECT_EQ(stop.take(), "tell of wait, signal leftovers");
  stop.left.kind = LeftoverKind::filter;
  stop.doing = Activity::flow;
  stop.wait(30min);
  EXPECT_EQ(stop.take(), "");
  stop.left.kind = LeftoverKind::program;
  stop.wait(grace_of_stops + 1s);
  EXPECT_EQ(stop.take(), "cut off, kill");
}

TEST(Stop, PythonsHelpersHoldNothingUp) {
  RecordedStop stop({Part::worker});
  stop.end(0);
  stop.left.kind = LeftoverKind::helper;
  stop.stop(StopReason::finished);
  stop.wait(1s);
  EXPECT_EQ(stop.take(), "signal leftovers, kill");
}

RC_GTEST_PROP(Stop, InAnyOrderOfEventsItSignalsAWorkerOnceAndEndsWithinTheGraceOfASignal, ()) {
  RecordedStop stop({Part::service, Part::worker, Part::finishing_worker});
  stop.stop(static_cast<StopReason>(any_between(0, 2)));
  for (int events = any_between(0, 12); events > 0; --events) {
    const int event = any_between(0, 4);
    if (event == 0) stop.stop(static_cast<StopReason>(any_between(0, 3)));
    if (event == 1) stop.end(any_between(0, 2));
    if (event == 2) stop.left.kind = static_cast<LeftoverKind>(any_between(0, 2));
    if (event == 3) stop.doing = static_cast<Activity>(any_between(0, 2));
    if (event == 4) stop.wait(1s * any_between(0, 20));
  }
  stop.stop(StopReason::planned);
  stop.wait(grace_of_stops);
  RC_ASSERT(stop.effects.back() == "kill");
  for (const char* at_most_once : {"kill", "SIGTERM to 0", "SIGTERM to 1", "SIGTERM to 2"})
    RC_ASSERT(std::ranges::count(stop.effects, at_most_once) <= 1);
}

WorkerSnapshot waiting_in_collective(std::int64_t number) {
  WorkerSnapshot worker;
  worker.is_waiting = true;
  worker.groups.emplace_back().waits_in = number;
  return worker;
}

TEST(StuckWorker, IsOneThatStaysInOneCollectiveAndSendsNothing) {
  const WorkerSnapshot worker = waiting_in_collective(7);
  EXPECT_TRUE(is_stuck_in_collective(worker, worker, {}));
  EXPECT_FALSE(is_stuck_in_collective(worker, waiting_in_collective(8), {}));
  EXPECT_FALSE(is_stuck_in_collective({}, worker, {}));
  EXPECT_FALSE(is_stuck_in_collective(worker, worker, {.sent = 1 << 20}));
}

TEST(StuckWorker, MaySpinOnlyIfItsCollectiveIsOnRecord) {
  const Traffic spinning{.cpu_time = 1s};
  EXPECT_TRUE(is_stuck_in_collective(waiting_in_collective(7), waiting_in_collective(7), spinning));
  EXPECT_FALSE(is_stuck_in_collective(waiting_in_collective(0), waiting_in_collective(0), spinning));
}

}  // namespace
}  // namespace muster
