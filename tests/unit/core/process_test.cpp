#include <fcntl.h>
#include <unistd.h>

#include <csignal>

#include "base/fd.hpp"
#include "diagnose/worker_failure.hpp"
#include "generators.hpp"
#include "process/bar_thinner.hpp"
#include "process/gpus.hpp"
#include "process/lines.hpp"
#include "process/output.hpp"
#include "process/resources.hpp"
#include "process/signal_route.hpp"
#include "process/spawn.hpp"
#include "support.hpp"

namespace muster {
namespace {

RC_GTEST_PROP(Lines, AreWholeHoweverTheyArrive, ()) {
  const std::string text = any_text_of(std::string("ab\n\0\xff", 5));
  LineLabeller labeller("> ");
  std::string got;
  for (std::size_t at = 0; at < text.size();) {
    const std::size_t size = any_between(1, 5);
    got += labeller.feed(text.substr(at, size));
    at += size;
  }
  got += labeller.finish();

  std::string want;
  for (const char letter : text) want += cat(want.empty() || want.back() == '\n' ? "> " : "", letter);
  RC_ASSERT(got == (want.empty() || want.back() == '\n' ? want : want + '\n'));
}

// The notice that stdout is drained is on its way when more is written, which a full pipe keeps pending.
TEST(Output, FinishesThoughMoreIsWrittenJustAsItHasDrained) {
  const Fd own_stdout(::dup(STDOUT_FILENO));
  const Pipe pipe;
  ::dup2(pipe.write.get(), STDOUT_FILENO);
  bool has_finished = false;
  {
    EventLoop loop;
    Output output(loop);
    output.finish([] {},
                  [&] {
                    has_finished = true;
                    loop.stop();
                  });
    output.write(STDOUT_FILENO, std::string(1 << 20, '.'), Author::child);
    Subscription reader;
    loop.post([&] {
      reader = loop.on_readable(pipe.read.get(), [&] {
        std::array<char, 65536> buffer{};
        std::ignore = ::read(pipe.read.get(), buffer.data(), buffer.size());
      });
    });
    const Subscription deadline = loop.after(30s, [&] { loop.stop(); });
    loop.run();
  }
  ::dup2(own_stdout.get(), STDOUT_FILENO);
  EXPECT_TRUE(has_finished);
}

TEST(SignalRoute, SparesTheForkOfATrappingShellThatHasNotStartedItsCommandYet) {
  // No such processes exist, so nothing more can be read about them.
  constexpr pid_t shell = 1 << 23;
  constexpr pid_t copy = shell + 1;
  constexpr std::uint64_t handlers = std::uint64_t{1} << (SIGUSR1 - 1);
  const std::vector<ProcessInfo> processes = {
      {.pid = shell, .caught_signals = handlers},
      {.pid = copy, .parent = shell, .is_fork = true, .caught_signals = handlers}};
  const auto classify = [](const std::string& /*name*/, const Strings& /*argv*/) { return ProcessKind::shell; };
  const SignalRoute route = route_signal(processes, classify, SIGUSR1, /*ends_job=*/false);
  EXPECT_THAT(route.programs, testing::ElementsAre(shell));
  EXPECT_THAT(route.spared, testing::ElementsAre(copy));
}

TEST(Lines, EachDrawingOfAProgressBarHasTheLabel) {
  EXPECT_EQ(LineLabeller("> ").feed("\r10%\r20%\rdone\n"), "> 10%\r> 20%\r> done\n");
  LineLabeller lines("> ");
  EXPECT_EQ(lines.feed("\r10%\r20%\r"), "> 10%\r> 20%\r");
  EXPECT_EQ(lines.feed("\nwindows\r\n\n"), "\n> windows\r\n> \n");
}

TEST(Lines, InALogABarTakesALineEveryFewSecondsAndOneForItsLastState) {
  LineLabeller lines("> ");
  BarThinner bars;
  std::string log;
  for (int second = 0; second <= 12; ++second)
    log += bars.feed(lines.feed(cat(second, "%\r")), "> ", Clock::time_point() + second * 1s);
  log += bars.feed(lines.feed("\nsaved\n"), "> ", Clock::time_point() + 12s);
  EXPECT_EQ(log, "> 0%\n> 5%\n> 10%\n> 12%\n> saved\n");
}

TEST(Lines, InALogABarBelowAnotherIsThinnedToo) {
  LineLabeller lines("> ");
  BarThinner bars;
  std::string log;
  for (int step = 0; step < 100; ++step) log += bars.feed(lines.feed(cat("\n\n\r", step, "%\x1b[A\x1b[A")), "> ", {});
  log += bars.feed(lines.feed("\nsaved\n"), "> ", {});
  EXPECT_EQ(log, "> \n> \n> 0%\n> 99%\n> saved\n");
}

RC_GTEST_PROP(Lines, ThatAreNoBarPassTheThinnerUnchanged, ()) {
  LineLabeller lines("> ");
  BarThinner bars;
  const std::string text = LineLabeller("> ").feed(any_text_of("ab \n"));
  RC_ASSERT(bars.feed(lines.feed("bar\r") + text, "> ", {}).ends_with(text));
}

TEST(Lines, TheTailHasTheLastOnesWithoutTheirLabels) {
  OutputTail tail;
  for (int line = 0; line < 50000; ++line) tail.append(cat("> line ", line, '\n'));
  tail.append("> 10%\r> 20%\n\n");
  const Strings lines = tail.lines("> ", Redactor({}));
  ASSERT_EQ(lines.size(), 1500U);
  EXPECT_EQ(lines[1498], "line 49999");
  EXPECT_EQ(lines[1499], "20%");
}

RC_GTEST_PROP(Lines, KeepTheirTextUnderAnotherPrefix, ()) {
  const std::string text = any_text_of("a>{} \r\n");
  const std::string labelled = LineLabeller("> ").feed(text);
  RC_ASSERT(restyle_lines(labelled, "> ", {.prefix = "* "}) == LineLabeller("* ").feed(text));
}

class FakeRoot : public testing::Test {
 protected:
  void put(const fs::path& file, const std::string& text) {
    make_folder((root() / file).parent_path());
    write_file(root() / file, text);
  }
  [[nodiscard]] const fs::path& root() const { return folder_.path(); }

 private:
  ScratchFolder folder_{"/tmp"};
};

TEST_F(FakeRoot, TheTightestQuotaOfVersion2Counts) {
  put("proc/self/cgroup", "0::/pod/app\n");
  put("sys/fs/cgroup/pod/app/cpu.max", "max 100000\n");
  EXPECT_EQ(Cgroup(root()).cpu_quota(), std::nullopt);
  put("sys/fs/cgroup/pod/cpu.max", "150000 100000\n");
  put("sys/fs/cgroup/cpu.max", "800000 100000\n");
  EXPECT_EQ(Cgroup(root()).cpu_quota(), 1.5);
  EXPECT_EQ(usable_cpus(Cgroup(root())), 1);
}

TEST_F(FakeRoot, AContainerOfVersion1SeesItsGroupAtTheRoot) {
  put("proc/self/cgroup", "4:cpu,cpuacct:/docker/abc\n3:cpuset:/\n");
  put("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "100000\n");
  put("sys/fs/cgroup/cpu/cpu.cfs_period_us", "50000\n");
  EXPECT_EQ(Cgroup(root()).cpu_quota(), 2.0);
}

TEST_F(FakeRoot, OutOfMemoryNeedsANewKillInTheCgroup) {
  put("proc/self/cgroup", "0::/\n");
  put("sys/fs/cgroup/memory.max", "1073741824\n");
  put("sys/fs/cgroup/memory.events", "oom 1\noom_kill 1\n");
  const MemoryWatch watch{Cgroup(root())};
  EXPECT_EQ(watch.explain({.signal = 9}), "");
  put("sys/fs/cgroup/memory.events", "oom 2\noom_kill 2\n");
  EXPECT_THAT(watch.explain({.signal = 9}), testing::HasSubstr("1024 MiB"));
  EXPECT_EQ(watch.explain({.code = 1}), "");
}

TEST_F(FakeRoot, GpusAreCountedAsCudaWould) {
  for (const char* device : {"nvidia2", "nvidia5", "nvidiactl", "nvidia-uvm"}) put(cat("dev/", device), "");
  const auto visible = [&](const char* list) { return visible_gpus({{"CUDA_VISIBLE_DEVICES", list}}, root()); };
  EXPECT_EQ(visible_gpus({}, root()), (Strings{"0", "1"}));
  EXPECT_EQ(visible("1,7,0"), Strings{"1"});
  EXPECT_EQ(visible("0,0"), Strings{"0"});
  EXPECT_EQ(visible("GPU-8932f937"), Strings{"GPU-8932f937"});
  EXPECT_EQ(visible("GPU-a,GPU-b,GPU-c"), (Strings{"GPU-a", "GPU-b"}));
  EXPECT_EQ(visible("MIG-a,MIG-b,MIG-c").size(), 3U);
  for (const char* none : {"", "-1", "NoDevFiles"}) EXPECT_EQ(visible(none), Strings{});
}

TEST_F(FakeRoot, AmdGpusCountIfTheirDevicesAreOurs) {
  const fs::path nodes = "sys/class/kfd/kfd/topology/nodes";
  put(nodes / "0/properties", "cpu_cores_count 48\nsimd_count 0\ndrm_render_minor 0\n");
  for (const int gpu : {1, 2, 3})
    put(nodes / cat(gpu, "/properties"), cat("simd_count 1216\ndrm_render_minor ", 127 + gpu));
  for (const char* device : {"renderD0", "renderD128", "renderD130"}) put(cat("dev/dri/", device), "");
  EXPECT_EQ(count_amd_gpus({}, root()), 2);
  EXPECT_EQ(count_amd_gpus({{"HIP_VISIBLE_DEVICES", "1"}}, root()), 1);
  EXPECT_EQ(count_amd_gpus({{"ROCR_VISIBLE_DEVICES", "-1"}}, root()), 0);
}

TEST_F(FakeRoot, WslHasAGpuOnlyWithNvidiasDriver) {
  put("dev/dxg", "");
  put("usr/lib/wsl/lib/libdxcore.so", "");
  put("usr/lib/wsl/drivers/iigd_dch.inf_amd64_1/libigc.so", "");
  EXPECT_EQ(visible_gpus({}, root()), Strings{});
  put("usr/lib/wsl/drivers/nv_dispi.inf_amd64_2/libcuda.so.1.1", "");
  EXPECT_EQ(visible_gpus({}, root()), Strings{"0"});
  fs::remove_all(root() / "usr/lib/wsl/drivers");
  put("usr/lib/wsl/lib/libcuda.so.1", "");
  EXPECT_EQ(visible_gpus({}, root()), Strings{"0"});
}

}  // namespace
}  // namespace muster
