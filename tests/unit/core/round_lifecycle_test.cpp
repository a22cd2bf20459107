// No process is started here. The machine's effects are written down.
#include "job/round_lifecycle.hpp"

#include <csignal>
#include <set>
#include <span>

#include "generators.hpp"
#include "support.hpp"

namespace muster {
namespace {

using Phase = RoundLifecycle::Phase;
using ProcessId = RoundLifecycle::ProcessId;

const Launch a_worker{.kind = Launch::Kind::worker};
const Launch a_service{.kind = Launch::Kind::service};
const Outcome a_failure = Outcome::of(Outcome::Kind::worker, 3, "failed");

struct RecordedRound final : RoundLifecycle::Effects {
  std::optional<Outcome> host_mpi() override {
    effects.emplace_back("host MPI");
    return std::nullopt;
  }
  std::optional<Outcome> start(ProcessId process) override {
    if (process == cannot_start) return Outcome::of(Outcome::Kind::cannot_start, exit_status::not_found, "");
    effects.push_back(cat("start ", process));
    alive.insert(process);
    return std::nullopt;
  }
  void start_probe() override { effects.emplace_back("probe"); }
  void cancel_probe() override {}
  Outcome explain_exit(ProcessId /*process*/, Exit exit) override {
    return Outcome::of(Outcome::Kind::worker, std::max(exit.status(), 1), "");
  }
  void report(const Outcome& outcome) override { effects.push_back(cat("report ", outcome.status)); }

  /// The effects since the last call.
  std::string take() { return join(std::exchange(effects, {}), ", "); }

  void end(ProcessId process, Exit exit) {
    alive.erase(process);
    lifecycle.exited(process, exit);
  }

  Strings effects;
  std::set<ProcessId> alive;
  std::optional<ProcessId> cannot_start;
  RoundLifecycle lifecycle{*this, silent_log()};
};

TEST(Round, StartsItsWorkersWhenAProbingCommandHasEnded) {
  RecordedRound round;
  round.lifecycle.begin({.launches = {a_service, {.kind = Launch::Kind::probe}, a_worker}}, false);
  EXPECT_EQ(round.take(), "start 0, start 1");
  round.end(1, {});
  EXPECT_EQ(round.take(), "start 2");
}

TEST(Round, SucceedsWhenItsLastWorkerDoes) {
  RecordedRound round;
  round.lifecycle.begin({.launches = {a_worker, a_worker}}, false);
  EXPECT_EQ(round.take(), "start 0, start 1");
  round.end(1, {});
  EXPECT_EQ(round.take(), "");
  round.end(0, {});
  EXPECT_EQ(round.take(), "report 0");
  EXPECT_EQ(round.lifecycle.phase(), Phase::running) << "only the leader ends a round";
}

TEST(Round, StartsMpiThenServicesThenWorkers) {
  RecordedRound round;
  round.lifecycle.begin({.launches = {a_worker, a_service}, .probe = ReadinessProbe{}}, true);
  EXPECT_EQ(round.take(), "host MPI");
  round.lifecycle.mpi_ready();
  EXPECT_EQ(round.take(), "start 1, probe");
  EXPECT_EQ(round.lifecycle.phase(), Phase::starting_services);
  round.lifecycle.probe_passed();
  EXPECT_EQ(round.take(), "start 0");
}

TEST(Round, AServiceThatEndsFailsItAndKeepsTheWorkersFromStarting) {
  RecordedRound round;
  round.lifecycle.begin({.launches = {a_service, a_worker}, .probe = ReadinessProbe{}}, false);
  round.end(0, {});
  round.lifecycle.probe_passed();
  EXPECT_EQ(round.take(), "start 0, probe, report 1");
}

TEST(Round, AServiceCanStillFailAfterTheWorkersSuccess) {
  RecordedRound round;
  round.lifecycle.begin({.launches = {a_service, a_worker}}, false);
  round.end(1, {});
  round.end(0, {.signal = SIGKILL});
  EXPECT_EQ(round.take(), "start 0, start 1, report 0, report 137");
}

TEST(Round, ReportsEveryFailureAndThenNoSuccess) {
  RecordedRound round;
  round.lifecycle.begin({.launches = {a_worker, a_worker}}, false);
  round.take();
  round.lifecycle.failed(a_failure);
  round.lifecycle.failed(Outcome::of(Outcome::Kind::worker, 4, ""));
  round.end(0, {});
  round.end(1, {});
  EXPECT_EQ(round.take(), "report 3, report 4");
}

TEST(Round, StartsNothingAfterACommandThatCannotStart) {
  RecordedRound round;
  round.cannot_start = 1;
  round.lifecycle.begin({.launches = {a_worker, a_worker, a_worker}}, false);
  EXPECT_EQ(round.take(), "start 0, report 127");
}

TEST(Round, StartsNothingOnceItIsStopped) {
  RecordedRound round;
  round.lifecycle.begin({.launches = {a_worker}}, true);
  round.lifecycle.stop();
  round.lifecycle.mpi_ready();
  EXPECT_EQ(round.take(), "host MPI");
}

TEST(Round, AWorkerThatIsLeftToFinishCanFailButOneThatWasSignalledCannot) {
  RecordedRound round;
  round.lifecycle.begin({.launches = {a_worker, a_worker}}, false);
  round.take();
  round.lifecycle.stop();
  round.end(0, {.code = 4});
  round.lifecycle.stop_judging();
  round.end(1, {.code = 5});
  EXPECT_EQ(round.take(), "report 4");
}

void apply_any_event(RecordedRound& round) {
  const auto process = static_cast<ProcessId>(any_between(0, 2));
  switch (any_between(0, 5)) {
    case 0:
      round.lifecycle.mpi_ready();
      break;
    case 1:
      round.lifecycle.probe_passed();
      break;
    case 2:
      round.lifecycle.stop();
      break;
    default:
      if (round.alive.contains(process)) round.end(process, {.code = any_between(0, 3) / 3});
  }
}

RC_GTEST_PROP(Round, InAnyOrderOfEventsItMovesOnlyForwardAndStartsNothingTwice, ()) {
  RecordedRound round;
  Plan plan{.launches = {a_service, a_worker, a_worker}};
  if (any_between(0, 1) == 1) plan.probe.emplace();
  round.lifecycle.begin(plan, any_between(0, 1) == 1);
  for (int left = any_between(0, 12); left > 0; --left) {
    const Phase before = round.lifecycle.phase();
    const std::size_t earlier_effects = round.effects.size();
    apply_any_event(round);
    RC_ASSERT(round.lifecycle.phase() >= before);
    for (const std::string& effect : std::span(round.effects).subspan(earlier_effects))
      RC_ASSERT(before < Phase::stopping || !effect.starts_with("start"));
  }
  for (const char* at_most_once : {"report 0", "start 0", "start 1", "start 2"})
    RC_ASSERT(std::ranges::count(round.effects, at_most_once) <= 1);
}

}  // namespace
}  // namespace muster
