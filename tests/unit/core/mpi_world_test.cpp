#include "mpi_host/mpi_world.hpp"

#include <gtest/gtest.h>
#include <sys/wait.h>

#include "process/spawn.hpp"

namespace muster {
namespace {

// Runs rank 0 of two to its end while the loop stands still, so its exit is handled before any of PMIx's events.
Strings failures_after_calling(const std::string& calls) {
  EventLoop loop;
  Roster roster;
  roster.trainers = {{.address = "127.0.0.1", .ports = {::getpid()}, .workers = 2}};
  roster.node_sizes = {2};
  const ScratchFolder scratch(fs::temp_directory_path());
  const auto gather_alone = [&](const auto& /*key*/, const auto& /*parties*/, const auto& bytes, const auto& done) {
    loop.post([bytes, done] { done({bytes}); });
  };
  Strings failures;
  const auto note_failure = [&](int /*rank*/, int /*status*/, const std::string& what) { failures.push_back(what); };
  MpiWorld world(loop, roster, roster.trainers.front(), scratch.path(), gather_alone, {note_failure, [] {}});
  loop.run_ready();

  Command rank{.argv = {"python3", "-c", "import ctypes; pmix = ctypes.CDLL('libpmix.so.2'); " + calls},
               .env = current_environment(),
               .shares_output = true};
  for (const auto& [name, value] : world.variables(0, rank.env, {}, 2)) rank.env[name] = value;
  int status = -1;
  ::waitpid(spawn(rank).pid, &status, 0);
  EXPECT_EQ(status, 0);
  world.succeeded(0);
  loop.run_ready();
  return failures;
}

TEST(MpiWorld, ARankHasFinalizedEvenIfItsExitIsHandledFirst) {
  EXPECT_EQ(failures_after_calling("pmix.PMIx_Init(None, None, 0); pmix.PMIx_Finalize(None, 0)"), Strings{});
}

TEST(MpiWorld, ARankThatExitsWithoutFinalizingFails) {
  EXPECT_EQ(failures_after_calling("pmix.PMIx_Init(None, None, 0)"), Strings{"exited without calling MPI_Finalize"});
}

}  // namespace
}  // namespace muster
