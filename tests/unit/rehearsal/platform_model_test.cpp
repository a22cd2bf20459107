// No container is started here. The model's effects are written down, with their times.
#include "rehearsal/platform_model.hpp"

#include <csignal>

#include "support.hpp"

namespace muster {
namespace {

class ModelledPlatform final : PlatformModel::Effects {
 public:
  ModelledPlatform(int nodes, const Habits& habits, const Strings& faults)
      : cluster_(cluster_of(nodes, habits)), model_(cluster_, faults_of(faults), *this, silent_log()) {
    until(0s);
  }

  /// The effects since the last call.
  std::string until(Time time) {
    while (model_.next_deadline() <= time && !model_.is_finished()) {
      now_ = std::max(now_, model_.next_deadline());
      model_.tick(now_);
    }
    now_ = time;
    return join(std::exchange(effects_, {}), ", ");
  }
  void exit(PlatformModel::ContainerId container, int status) { model_.exited(container, {.code = status}, now_); }
  /// -1 while the rehearsal goes on.
  [[nodiscard]] int status() const { return model_.is_finished() ? model_.status() : -1; }
  PlatformModel& model() { return model_; }

 private:
  static Cluster cluster_of(int nodes, const Habits& habits) {
    Cluster cluster{.habits = habits};
    for (int node = 0; node < nodes; ++node)
      cluster.containers.push_back({.machine = node, .replica = {Role::trainer, node}});
    return cluster;
  }
  static std::vector<Fault> faults_of(const Strings& texts) {
    std::vector<Fault> faults;
    for (const std::string& text : texts) faults.push_back(read_fault(text, /*isolated=*/true));
    return faults;
  }

  void note(const std::string& what, auto whom) {
    effects_.push_back(cat(what, ' ', whom, " at ", duration_text(now_)));
  }
  void start(PlatformModel::ContainerId container) override { note("start", container); }
  void signal(PlatformModel::ContainerId container, int signal) override { note(signal_name(signal), container); }
  void signal_all_processes(PlatformModel::ContainerId container, int signal) override {
    note(signal == SIGSTOP ? "freeze" : signal_name(signal), container);
  }
  void cut_off(int machine) override { note("cut off", machine); }
  void reconnect(int machine) override { note("reconnect", machine); }
  void publish_name(int machine) override { note("publish", machine); }

  Cluster cluster_;
  Strings effects_;
  Time now_{};
  PlatformModel model_;
};

TEST(PlatformModel, AFailureStopsTheOthersAfterAMomentAndKillsThemAfterTheGracePeriod) {
  ModelledPlatform platform(2, {.grace_seconds = 30}, {});
  platform.exit(1, 3);
  EXPECT_EQ(platform.until(1h), "SIGTERM 0 at 2s, SIGKILL 0 at 32s");
  platform.exit(0, 137);
  EXPECT_EQ(platform.status(), 3);
}

TEST(PlatformModel, WhereTheLeaderEndsTheJobTheOthersStatusesNoLongerCount) {
  ModelledPlatform platform(2, {.ends_with_leader = true}, {});
  platform.exit(0, 0);
  EXPECT_EQ(platform.until(3s), "SIGTERM 1 at 2s");
  platform.exit(1, 1);
  EXPECT_EQ(platform.status(), 0);
}

TEST(PlatformModel, BringsAPreemptedNodeBackIfThatIsItsHabit) {
  ModelledPlatform platform(2, {.replicas_return = true}, {"preempt:1@10s"});
  EXPECT_EQ(platform.until(11s), "SIGTERM 1 at 10s");
  platform.exit(1, 143);
  EXPECT_EQ(platform.until(1h), "start 1 at 11500ms");
  for (const int container : {0, 1}) platform.exit(container, 0);
  EXPECT_EQ(platform.status(), 0);
}

TEST(PlatformModel, ASurvivorsStatusComesBeforeThatOfAFaultsVictim) {
  for (const auto& [survivors, status] : {std::pair{69, 69}, {0, 137}}) {
    ModelledPlatform platform(2, {}, {"kill:1@1s"});
    platform.until(1s);
    platform.exit(1, 137);
    platform.exit(0, survivors);
    EXPECT_EQ(platform.status(), status);
  }
}

TEST(PlatformModel, ANodeThatIsGoneCountsUnlessTheLeaderHasDoneWithoutIt) {
  for (const bool does_without : {false, true}) {
    ModelledPlatform platform(2, {.replicas_return = true}, {"gone:1@1s"});
    platform.until(1s);
    platform.exit(1, 137);
    if (does_without) platform.model().job_goes_on_without(JobEvent::Kind::absence, "");
    EXPECT_EQ(platform.until(1h), "");
    platform.exit(0, 0);
    EXPECT_EQ(platform.status(), does_without ? 0 : 137);
  }
}

TEST(PlatformModel, AKilledNodeEndsTheJobUnlessItsWorkersHadFinished) {
  for (const bool had_finished : {false, true}) {
    ModelledPlatform platform(3, {}, {"kill:1@1s"});
    platform.until(1s);
    platform.exit(1, 137);
    platform.model().job_goes_on_without(JobEvent::Kind::departure, had_finished ? "trainer 1" : "trainer 2");
    EXPECT_EQ(platform.until(4s), had_finished ? "" : "SIGTERM 0 at 3s, SIGTERM 2 at 3s");
  }
}

TEST(PlatformModel, WaitsForAFrozenNodeOnlyIfItWillThaw) {
  ModelledPlatform thawing(2, {}, {"freeze:1@1s+5m"});
  thawing.until(2s);
  thawing.exit(0, 0);
  EXPECT_EQ(thawing.until(1h), "SIGCONT 1 at 301s");
  EXPECT_EQ(thawing.status(), -1);

  ModelledPlatform frozen(2, {}, {"freeze:1@1s"});
  frozen.until(2s);
  frozen.exit(0, 0);
  EXPECT_EQ(frozen.status(), exit_status::unavailable);
}

TEST(PlatformModel, AFaultComesAtItsLineAndIsUndoneItsTimeLater) {
  ModelledPlatform platform(3, {}, {"partition:1@/step 2/+10s", "late:2@/step 3/", "kill:0@/never/"});
  platform.until(5s);
  platform.model().saw_output("step 1\nstep 2\n", 5s);
  EXPECT_EQ(platform.until(1min), "cut off 1 at 5s, reconnect 1 at 15s");
  platform.model().saw_output("step 3\n", 1min);
  EXPECT_EQ(platform.until(1h), "start 2 at 1m");
  EXPECT_EQ(platform.model().unmatched_faults().size(), 1U);
}

}  // namespace
}  // namespace muster
