#include <csignal>

#include "diagnose/output_reading.hpp"
#include "frameworks/catalog.hpp"
#include "generators.hpp"
#include "support.hpp"
#include "watch/line_tables.hpp"

namespace muster {
namespace {

const ProgramKnowledge& known_programs() {
  static const ProgramKnowledge programs = frameworks::program_knowledge(frameworks::named("jax"));
  return programs;
}

Strings traceback(const std::string& error, const std::string& mark = "") {
  return {mark + "Traceback (most recent call last):", mark + "  File \"/app/a.py\", line 3, in <module>",
          mark + "  File \"/opt/lib/python3.12/site-packages/b.py\", line 9, in f", mark + error};
}

Strings operator+(Strings first, const Strings& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Strings summary(const std::vector<std::pair<int, int>>& root_cause_last) {
  Strings lines = traceback("torch.distributed.elastic.multiprocessing.errors.ChildFailedError: ") +
                  Strings{"======", "a.py FAILED"};
  for (const auto& [rank, code] : root_cause_last)
    lines = lines + Strings{cat("  rank      : ", rank, " (local_rank: 0)"), cat("  exitcode  : ", code, " (pid: 7)")};
  return lines + Strings{"======"};
}

Diagnosis diagnosed(const Strings& output, Exit exit = {.code = 1}) {
  return OutputReading(output, known_programs().errors).diagnose(exit);
}

std::string culprit_below_launcher(const Strings& output) {
  const OutputReading reading(output, known_programs().errors);
  const LaunchedFailure failure = reading.first_failure(known_programs().read_launcher_summary(output), {.code = 1});
  return cat(failure.rank, ' ', failure.exit.status(), ' ', reading.diagnose(failure.exit, failure.rank).line);
}

TEST(Victims, AreKnownByTheirErrorAlone) {
  EXPECT_EQ(diagnosed({"RuntimeError: [gloo] Connection closed by peer", "Warning: not destroyed"}).loss,
            PeerLoss::peer);
  EXPECT_EQ(diagnosed({"download: connection reset, retrying", "ValueError: bad column"}).loss, PeerLoss::none);
  EXPECT_EQ(diagnosed({"download: connection reset, retrying", "no rows are left"}).loss, PeerLoss::none);
  EXPECT_EQ(diagnosed(traceback("RuntimeError: Connection reset by peer"), {.signal = SIGKILL}).loss, PeerLoss::none);
  EXPECT_EQ(diagnosed(traceback("TimeoutError: The read operation timed out")).loss, PeerLoss::none);
  EXPECT_EQ(diagnosed(traceback("DistBackendError: NCCL error") + Strings{"ncclRemoteError: a", "Last error:"}).loss,
            PeerLoss::peer);
  EXPECT_EQ(diagnosed(traceback("DistStoreError: wait timeout after 1000ms, keys: /a")).loss, PeerLoss::timeout);
}

TEST(Victims, AreKnownInATracebackThatRichHasDrawn) {
  for (const std::string mark : {"", "[rank1]: "}) {
    Strings output = {"╭─ Traceback (most recent call last) ─╮", "│ /app/a/long/way/down/from/the/ro    │",
                      "│ ot/train.py:13 in <module>          │", "│                                     │",
                      "│ ❱ 13 │   dist.barrier()             │", "╰─────────────────────────────────────╯",
                      "RuntimeError: [gloo] Connection closed ", "by peer"};
    for (std::string& line : output) line.insert(0, mark);
    const Diagnosis error = diagnosed(output);
    EXPECT_EQ(error.line, "RuntimeError: [gloo] Connection closed by peer");
    EXPECT_EQ(error.loss, PeerLoss::peer);
    EXPECT_EQ(error.location.full_text(), "/app/a/long/way/down/from/the/root/train.py:13 in <module>");
  }
}

TEST(Victims, AreKnownAbovePagesOfBacktrace) {
  const Strings abort = {"terminate called after throwing an instance of 'gloo::IoException'",
                         "  what():  [gloo/transport/tcp/pair.cc:534] Connection closed by peer [10.0.0.2]:4711"};
  for (const std::string frame : {"[gpu-7:41] [ 3] /lib/x86_64-linux-gnu/libc.so.6(abort+0xd3)[0x7f2a]",
                                  "frame #3: c10d::Work::wait()", "#3  0x00007f2a in abort () from /lib/libc.so.6",
                                  "0x7f2a c10d::Work::wait()", "/opt/lib/libtorch_cpu.so(+0x5f3a) [0x7f2a]"}) {
    const Strings output = abort + Strings{"*** SIGABRT received by PID 41 ***"} + Strings(300, frame);
    EXPECT_EQ(diagnosed(output, {.signal = SIGABRT}).loss, PeerLoss::peer) << frame;
  }
}

TEST(Victims, OfTheNewerNcclBackendHaveTimedOut) {
  const Strings output = {
      "[rank0]:[E1230 10:00:00.000000000 WorkNCCL.cpp:1] [TC][rank=0][name=0] Operation timed out after 600780 ms",
      "[rank0]:[E1230 10:00:00.000000000 ProcessGroupNCCL.cpp:2] [TC][rank=0][name=0] Aborting process on rank 0 due "
      "to timeout - timeout watchdog detected operation timeout"};
  EXPECT_EQ(diagnosed(output, {.signal = SIGABRT}).loss, PeerLoss::timeout);
  EXPECT_EQ(diagnosed({"curl: error: (28) Operation timed out after 30001 milliseconds"}).loss, PeerLoss::none);
}

TEST(Errors, SomeHaveTheirCauseOnlyInCertainFiles) {
  const auto cause_in = [](const std::string& file, const std::string& error) {
    return diagnosed({"Traceback (most recent call last):", cat("  File \"", file, "\", line 3, in <module>"), error})
        .cause;
  };
  const std::string no_space = "OSError: [Errno 28] No space left on device";
  EXPECT_EQ(cause_in("/usr/lib/python3.11/multiprocessing/synchronize.py", no_space), "/dev/shm is too small");
  EXPECT_EQ(cause_in("a.py", no_space + ": '/dev/shm/cache'"), "/dev/shm is too small");
  EXPECT_EQ(cause_in("a.py", no_space), "a disk is full");
  EXPECT_THAT(cause_in("/site-packages/torch/serialization.py", "EOFError"), testing::HasSubstr("cut short"));
  EXPECT_EQ(cause_in("a.py", "EOFError"), "");
}

TEST(Errors, ATracebackAfterAnEarlierProgramsCrashIsTheError) {
  EXPECT_EQ(diagnosed(Strings{"Fatal Python error: Segmentation fault", "next step"} + traceback("KeyError: 1")).line,
            "KeyError: 1");
}

TEST(Victims, OnlyTheFrameworksOwnErrorsAreAboutPeers) {
  EXPECT_EQ(diagnosed(traceback("ConnectionResetError: [Errno 104] Connection reset by peer")).loss,
            PeerLoss::connection);
  EXPECT_EQ(diagnosed(traceback("RuntimeError: the cache's lock: wait timeout after 30s")).loss, PeerLoss::none);
}

TEST(Errors, XlasCauseIsFoundOnALaterLine) {
  for (const char* error : {"jaxlib.xla_extension.XlaRuntimeError: UNKNOWN: in fusion.3",
                            "tensorflow.python.framework.errors_impl.UnknownError: in node MatMul"}) {
    const Strings output = traceback(error) + Strings(8, "at a node") + Strings{"RESOURCE_EXHAUSTED: Out of memory"};
    EXPECT_EQ(diagnosed(output).cause, "the GPU's memory is full") << error;
  }
}

TEST(Errors, ALevelsNameInsideAnErrorDoesNotMakeItAWarning) {
  for (const char* error : {"error: invalid usage (run with NCCL_DEBUG=WARN for details); No space left on device",
                            "failed (run with NCCL_DEBUG=INFO for details): No space left on device",
                            "[ERROR] cannot write warnings.log: No space left on device"})
    EXPECT_EQ(diagnosed({error}).cause, "a disk is full") << error;
  for (const char* level : {"WARNING:", "[WARN]", "[INFO]", "[DEBUG]"})
    EXPECT_EQ(diagnosed({cat(level, " no cache after OSError: No space left on device")}).cause, "") << level;
}

TEST(Errors, OneThatTheProgramPrintsItselfCountsOnlyNearTheEnd) {
  const Strings caught = {"Traceback (most recent call last):", "  File \"a.py\", line 3, in main",
                          "RuntimeError: CUDA out of memory"};
  EXPECT_EQ(diagnosed(caught + Strings{"Set FULL_ERROR=1 for more."}).cause, "the GPU's memory is full");
  for (const Strings& early : {caught, traceback(caught.back()), Strings{"ERROR No space left on device; skipping"}}) {
    const Diagnosis diagnosis = diagnosed(early + Strings(30, "step") + Strings{"the loss is NaN"});
    EXPECT_EQ(diagnosis.cause, "");
    EXPECT_EQ(diagnosis.last_lines.back(), "the loss is NaN");
  }
}

TEST(Errors, AreFoundInChainsGroupsAndLongMessages) {
  const Strings full = traceback("RuntimeError: CUDA out of memory");
  const Strings link = {"The above exception was the direct cause of the following exception:"};
  EXPECT_EQ(diagnosed(full + link + traceback("RuntimeError: the step failed")).cause, "the GPU's memory is full");
  const Strings group =
      Strings{"  + Exception Group Traceback (most recent call last):", "  | ExceptionGroup: 1 sub-exception",
              "  +-+------ 1 ------"} +
      traceback(full.back(), "    | ") + Strings{"    +---------"};
  EXPECT_EQ(diagnosed(group + Strings(30, "wandb: syncing")).cause, "the GPU's memory is full");
  EXPECT_THAT(diagnosed(traceback("ValueError: no such keys") + Strings(80, "a key")).last_lines,
              testing::Contains("ValueError: no such keys"));
}

TEST(Errors, ThoseOfALauncherThatTheScriptGotPastAreDropped) {
  const OutputReading reading(traceback("KeyError: 1", "[rank1]: ") + summary({{1, 1}}) + traceback("OSError: 403"),
                              known_programs().errors);
  EXPECT_FALSE(reading.ends_with_launcher());
  EXPECT_FALSE(reading.has_error_of(1));
}

TEST(Errors, ARanksLinesAreNotAnothers) {
  const OutputReading reading(Strings{"shard 17 is torn"} + Strings(20, "[rank0]: a frame"), known_programs().errors);
  EXPECT_EQ(reading.diagnose({.code = 1}, 1).last_lines, Strings{"shard 17 is torn"});
}

TEST(Errors, TheLinesAreShortAndPrintable) {
  const Diagnosis diagnosis =
      diagnosed(Strings(50, "step") + Strings{"\x1b[31mred\x1b[0m\x07", std::string(1000, 'x')});
  ASSERT_EQ(diagnosis.last_lines.size(), 10U);
  EXPECT_EQ(diagnosis.last_lines[8], "red?");
  EXPECT_EQ(diagnosis.last_lines[9], std::string(240, 'x') + "...");
}

TEST(Errors, TheLocationIsTheUsersInnermostFrame) {
  EXPECT_EQ(diagnosed(traceback("KeyError: 1")).location.full_text(), "/app/a.py:3 in <module>");
  const Strings crash = {"Fatal Python error: Bus error",    "Thread 0x1 (most recent call first):",
                         "  File \"other.py\", line 1 in f", "Current thread 0x2 (most recent call first):",
                         "  File \"a.py\", line 8 in g",     "Extension modules: a (total: 1)"};
  EXPECT_EQ(diagnosed(crash, {.signal = SIGBUS}).location.text(), "a.py:8 in g");
}

TEST(Errors, BelowALauncherTheFirstThatIsNoVictimsCounts) {
  const Strings victim = traceback("RuntimeError: Connection closed by peer", "[rank4]: ");
  EXPECT_EQ(culprit_below_launcher(traceback("KeyError: 1", "[rank5]: ") + victim + summary({{5, 1}, {4, 1}})),
            "5 1 KeyError: 1");
  EXPECT_EQ(culprit_below_launcher(victim + summary({{5, -9}, {4, 1}})), "5 137 ");
  EXPECT_EQ(culprit_below_launcher(victim + summary({{5, -15}, {4, 1}})),
            "4 1 RuntimeError: Connection closed by peer");
  EXPECT_EQ(culprit_below_launcher(traceback("KeyError: 1") + summary({{4, -15}, {5, 3}})), "5 3 KeyError: 1");
  EXPECT_EQ(culprit_below_launcher(traceback("KeyError: 1", "[default1]:[rank1]: ")), "1 1 KeyError: 1");
  EXPECT_EQ(culprit_below_launcher(traceback("KeyError: 1")), "-1 1 KeyError: 1");
}

RC_GTEST_PROP(Errors, ALastTracebackIsFoundWhateverCameBefore, ()) {
  const Strings pieces = traceback("A: No space left on device") + traceback("B:", "[rank1]: ") + summary({{0, 1}}) +
                         Strings{"Fatal Python error: Aborted",
                                 "Thread 0x1",
                                 "Current thread",
                                 "[rank]:",
                                 "  File \"\", line ",
                                 "\r",
                                 "x",
                                 "Exception ignored"};
  Strings output = *rc::gen::container<Strings>(rc::gen::elementOf(pieces));
  for (std::string& line : output) {
    if (any_between(0, 9) == 0) line = damaged(line);
  }
  RC_ASSERT(diagnosed(output).last_lines.size() <= 10U);
  RC_ASSERT(!culprit_below_launcher(output).empty());
  const Diagnosis last = diagnosed(output + Strings(70, "step") + traceback("KeyError: 1"));
  RC_ASSERT(last.line == "KeyError: 1");
  RC_ASSERT(last.cause.empty());
}

RC_GTEST_PROP(LineTables, ADamagedOneGivesNoLineThatItsSizeCouldNotHold,
              (const std::string& table, std::int32_t offset)) {
  for (const int minor : {9, 10})
    RC_ASSERT(std::abs(lines_below_first(table, offset, minor)) <= 64 * std::ssize(table));
  RC_ASSERT(lines_below_first(table, -2, 11) == 0);
  std::ignore = lines_below_first(table, offset, 11);
}

}  // namespace
}  // namespace muster
