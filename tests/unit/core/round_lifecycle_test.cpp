// No process is started here. The machine's effects are written down, and time is whatever a test says.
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

Outcome signalled_by(int signal) {
  Outcome outcome = Outcome::of(Outcome::Kind::signal, exit_status::after_signal(signal), "signalled");
  outcome.signal = signal;
  return outcome;
}

struct RecordedRound final : RoundLifecycle::Effects {
  std::optional<Outcome> host_mpi() override {
    effects.emplace_back("host MPI");
    return std::nullopt;
  }
  std::optional<Outcome> start(ProcessId process) override {
    if (process == cannot_start) return Outcome::of(Outcome::Kind::setup, exit_status::not_found, "");
    effects.push_back(cat("start ", process));
    alive.insert(process);
    return std::nullopt;
  }
  void set_up() override { effects.emplace_back("set up"); }
  void start_probe() override { effects.emplace_back("probe"); }
  void cancel_probe() override {}
  Outcome explain_exit(ProcessId /*process*/, Exit exit) override {
    return Outcome::of(Outcome::Kind::worker, std::max(exit.status(), 1), "");
  }
  void report(const Outcome& outcome) override { effects.push_back(cat("report ", outcome.status)); }
  void close_channel() override { effects.emplace_back("close channel"); }
  void signal(ProcessId process, int number) override {
    if (alive.contains(process) && number != SIGCONT) effects.push_back(cat(signal_name(number), " to ", process));
  }
  bool is_alive(ProcessId process) override { return alive.contains(process); }
  void signal_program(ProcessId process, int number, bool /*ends_job*/) override { signal(process, number); }
  bool is_program_alive(ProcessId process) override { return saving.contains(process); }
  void signal_spared(ProcessId process, int number) override {
    effects.push_back(cat(signal_name(number), " to the rest of ", process));
  }
  void drain() override { effects.emplace_back("drain"); }

  /// The effects since the last call.
  std::string take() { return join(std::exchange(effects, {}), ", "); }

  void end(ProcessId process, Exit exit, bool leaves_children = false) {
    if (!leaves_children) alive.erase(process);
    lifecycle.exited(process, exit, now);
  }
  void wait(Duration time) {
    now += time;
    lifecycle.tick(now);
  }

  Strings effects;
  std::set<ProcessId> alive;
  std::set<ProcessId> saving;
  std::optional<ProcessId> cannot_start;
  Clock::time_point now;
  RoundLifecycle lifecycle{*this, 30s, silent_log()};
};

TEST(Round, RunsItsSetUpCommandsInTurnAndStopsAtTheFirstFailure) {
  RecordedRound round;
  round.lifecycle.run_setup(2);
  EXPECT_EQ(round.take(), "start 0");
  round.end(0, {});
  round.end(1, {});
  EXPECT_EQ(round.take(), "start 1, set up");
  round.lifecycle.begin({.launches = {a_worker}}, false);
  round.end(2, {});
  EXPECT_EQ(round.take(), "start 2, report 0");

  RecordedRound failing;
  failing.lifecycle.run_setup(2);
  failing.end(0, {.code = 7});
  EXPECT_EQ(failing.take(), "start 0, report 7");
}

TEST(Round, StartsItsWorkersWhenAProbingCommandHasEnded) {
  RecordedRound round;
  round.lifecycle.begin({.launches = {a_service, {.kind = Launch::Kind::probe}, a_worker}}, false);
  EXPECT_EQ(round.take(), "start 0, start 1");
  round.end(1, {});
  round.lifecycle.forward(SIGUSR1);
  EXPECT_EQ(round.take(), "start 2, SIGUSR1 to 2");
}

TEST(Round, ADismissedWorkerCountsAsDone) {
  RecordedRound round;
  round.lifecycle.begin({.launches = {a_worker, a_worker}}, false);
  round.lifecycle.dismiss(1);
  round.end(1, {.signal = SIGKILL});
  round.end(0, {});
  EXPECT_EQ(round.take(), "start 0, start 1, SIGKILL to 1, report 0");
}

TEST(Round, TouchesNothingOfAWorkerWhileItsProgramSaves) {
  RecordedRound round;
  round.lifecycle.begin({.launches = {a_worker}}, false);
  round.saving = {0};
  round.lifecycle.stop(signalled_by(SIGTERM), round.now);
  round.end(0, {.code = 143}, true);
  round.wait(20s);
  EXPECT_EQ(round.take(), "start 0, SIGTERM to 0");
  round.saving.clear();
  round.wait(10ms);
  round.wait(500ms);
  EXPECT_EQ(round.take(), "SIGTERM to the rest of 0");
}

TEST(Round, KeepsItsServicesWhileItsDriverSaves) {
  RecordedRound round;
  round.lifecycle.begin({.launches = {a_service, a_worker}}, false);
  round.saving = {1};
  round.lifecycle.stop(signalled_by(SIGTERM), round.now);
  round.wait(5s);
  EXPECT_EQ(round.take(), "start 0, start 1, SIGTERM to 1");
  round.saving.clear();
  round.wait(10ms);
  EXPECT_EQ(round.take(), "SIGTERM to 0");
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
  round.lifecycle.stop({}, round.now);
  EXPECT_EQ(round.take(), "close channel, drain");
  round.lifecycle.drained();
  EXPECT_EQ(round.lifecycle.phase(), Phase::done);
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
  round.lifecycle.stop(a_failure, round.now);
  EXPECT_EQ(round.take(), "start 0, report 127, close channel, SIGTERM to 0");
}

TEST(Round, StartsNothingOnceItIsStopped) {
  RecordedRound round;
  round.lifecycle.begin({.launches = {a_worker}}, true);
  round.lifecycle.stop(signalled_by(SIGTERM), round.now);
  round.lifecycle.mpi_ready();
  EXPECT_EQ(round.take(), "host MPI, drain");
}

TEST(Round, AfterAFailureTheGraceIsShort) {
  RecordedRound round;
  round.lifecycle.begin({.launches = {a_worker}}, false);
  round.lifecycle.stop(a_failure, round.now);
  round.wait(2999ms);
  EXPECT_EQ(round.take(), "start 0, close channel, SIGTERM to 0");
  round.wait(1ms);
  EXPECT_EQ(round.take(), "SIGKILL to 0, drain");
}

TEST(Round, AChildOfASignalledShellHasTheWholeGraceToSave) {
  RecordedRound round;
  round.lifecycle.begin({.launches = {a_worker}}, false);
  round.lifecycle.stop(signalled_by(SIGINT), round.now);
  round.end(0, {.signal = SIGINT}, true);
  round.wait(29s);
  EXPECT_EQ(round.take(), "start 0, SIGINT to 0");
  round.wait(1s);
  EXPECT_EQ(round.take(), "SIGKILL to 0, drain");
}

TEST(Round, WhatAFinishedWorkerLeftIsKilledSoon) {
  RecordedRound round;
  round.lifecycle.begin({.launches = {a_worker, a_worker}}, false);
  round.lifecycle.stop(signalled_by(SIGTERM), round.now);
  round.take();
  round.end(0, {.code = 1}, true);
  round.wait(1s);
  EXPECT_EQ(round.take(), "SIGKILL to 0") << "and its status is not reported";
  round.lifecycle.kill();
  EXPECT_EQ(round.take(), "SIGKILL to 0, SIGKILL to 1, drain");
}

void apply_any_event(RecordedRound& round) {
  const auto process = static_cast<ProcessId>(any_between(0, 2));
  switch (any_between(0, 7)) {
    case 0:
      round.lifecycle.mpi_ready();
      break;
    case 1:
      round.lifecycle.probe_passed();
      break;
    case 2:
      round.lifecycle.stop(any_between(0, 1) == 0 ? a_failure : signalled_by(SIGTERM), round.now);
      break;
    case 3:
      round.lifecycle.kill();
      break;
    case 4:
      round.wait(1s * any_between(0, 20));
      break;
    default:
      if (round.alive.contains(process)) round.end(process, {.code = any_between(0, 3) / 3});
  }
}

RC_GTEST_PROP(Round, InAnyOrderOfEventsItMovesOnlyForwardAndDrainsOnce, ()) {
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
      RC_ASSERT(before < Phase::stopping || effect.starts_with("SIGKILL") || effect == "drain");
  }
  round.lifecycle.stop(a_failure, round.now);
  round.wait(30s);
  RC_ASSERT(round.effects.back() == "drain");
  for (const char* at_most_once : {"drain", "report 0", "start 0", "start 1", "start 2"})
    RC_ASSERT(std::ranges::count(round.effects, at_most_once) <= 1);
}

}  // namespace
}  // namespace muster
