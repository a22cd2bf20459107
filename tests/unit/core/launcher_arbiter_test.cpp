// Each node's real LauncherArbiter and the leader's real LaunchMatcher, with simulated scripts, messages and time.
#include "launch/launcher_arbiter.hpp"

#include <deque>

#include "generators.hpp"
#include "launch/launch_matcher.hpp"
#include "support.hpp"

namespace muster {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

LauncherClaim torchrun(const Strings& program, int nodes = 1) {
  return {.name = "torchrun", .program = program, .nodes = nodes};
}

class SimulatedNode final : public LauncherArbiter::Effects {
 public:
  SimulatedNode(LauncherArbiter::Situation situation, LaunchMatcher& matcher, const Time& now)
      : replica_{Role::trainer, situation.cluster.node},
        matcher_(matcher),
        now_(now),
        arbiter_(std::move(situation), *this, silent_log()) {}

  void come_to(int copy, const LauncherClaim& claim) {
    arbiter_.hold(copy, {claim}, [this, copy, claim](const LauncherAnswer& answer) {
      constexpr std::array orders = {"with the cluster", "alone", "as it is"};
      happened_.push_back(cat(copy, " runs ", claim.title(), ' ', orders.at(static_cast<std::size_t>(answer.order))));
    });
  }
  void tick() {
    if (scans_ > std::exchange(scans_done_, scans_))
      arbiter_.found({.busy = busy_, .launchers_starting = starting_, .scan = scans_});
    arbiter_.tick();
  }
  void set_busy(std::set<int> copies) { busy_ = std::move(copies); }
  void set_launchers_starting(int count) { starting_ = count; }
  void end_process(pid_t pid) { ended_.insert(pid); }
  LauncherArbiter& arbiter() { return arbiter_; }
  [[nodiscard]] const Strings& happened() const { return happened_; }

 private:
  void tell_leader(const message::AskLaunch& launch) override { matcher_.ask(replica_, launch, now_); }
  void tell_leader(const message::JoinedWorld& joined) override { matcher_.joined_world(joined.count); }
  void has_own_rendezvous(int copy) override { happened_.push_back(cat(copy, " has its own rendezvous")); }
  void refuse(int copy, const std::string& reason) override { happened_.push_back(cat(copy, ' ', reason)); }
  int scan() override { return ++scans_; }
  int free_port() override { return 6000; }
  bool is_alive(pid_t pid) override { return !ended_.contains(pid); }
  bool uses_mpi() override { return false; }

  Replica replica_;
  LaunchMatcher& matcher_;
  const Time& now_;
  LauncherArbiter arbiter_;
  Strings happened_;
  std::set<pid_t> ended_;
  std::set<int> busy_;
  int starting_ = 0;
  int scans_ = 0;
  int scans_done_ = 0;
};

class SimulatedJob {
 public:
  /// Each node has `workers` copies of the command, or with 0 the one copy of a command that runs per node.
  SimulatedJob(int nodes, int workers, LauncherArbiter::Situation situation = {})
      : roster_(roster_of(nodes, std::max(workers, 1))), matcher_(roster_, 20min) {
    situation.roster = roster_;
    for (int node = 0; node < nodes; ++node) {
      situation.cluster = {.node = node, .procs_by_node = std::vector<int>(nodes, 2)};
      situation.copies.clear();
      for (int worker = 0; worker < workers; ++worker) situation.copies.insert(node * workers + worker);
      if (workers == 0) situation.copies.insert(-1);
      nodes_.emplace_back(situation, matcher_, now_);
    }
  }

  SimulatedNode& operator[](int node) { return nodes_.at(node); }
  [[nodiscard]] const std::string& failure() const { return failure_; }

  void run_for(Duration time) {
    for (const Time end = now_ + time; now_ < end; now_ += 500ms) {
      for (SimulatedNode& node : nodes_) node.tick();
      const LaunchMatcher::Decisions decisions = matcher_.decide(now_);
      if (decisions.failure && failure_.empty()) failure_ = decisions.failure->summary;
      for (const auto& [trainer, answer] : decisions.answers) nodes_.at(trainer.index).arbiter().answered(answer);
    }
  }

 private:
  static std::shared_ptr<const Roster> roster_of(int nodes, int workers) {
    std::vector<Offer> offers;
    offers.reserve(nodes);
    for (int node = 0; node < nodes; ++node)
      offers.push_back({.replica = {Role::trainer, node}, .node = node, .workers = workers, .ports = {5000}});
    return std::make_shared<const Roster>(make_roster(offers));
  }

  std::shared_ptr<const Roster> roster_;
  LaunchMatcher matcher_;
  Time now_{};
  std::deque<SimulatedNode> nodes_;
  std::string failure_;
};

TEST(LauncherArbiter, ALauncherDoesNotStartWhileAnotherCopyMayBeOnItsWayToIt) {
  SimulatedJob job(1, 2);
  job[0].set_busy({1});
  job[0].come_to(0, torchrun({"a.py", "--key", "secret"}));
  job.run_for(5s);
  job[0].come_to(1, torchrun({"a.py", "--key", "secret"}));
  job.run_for(1s);
  EXPECT_THAT(job[0].happened(), ElementsAre(AllOf(HasSubstr("pass --per-node"), Not(HasSubstr("secret")))));
}

TEST(LauncherArbiter, ACopyThatSleepsMayWaitForTheLaunchersResultButMustNotRunItToo) {
  SimulatedJob job(1, 2);
  job[0].come_to(0, torchrun({"a.py"}));
  job.run_for(1s);
  job[0].arbiter().finished(0);
  job[0].come_to(1, torchrun({"a.py"}));
  job.run_for(1s);
  EXPECT_THAT(job[0].happened(), ElementsAre("0 runs torchrun a.py alone", HasSubstr("have run 2 times")));
}

TEST(LauncherArbiter, ACopyThatStaysBusyDoesNotHoldAnothersLauncherForEver) {
  SimulatedJob job(1, 2);
  job[0].set_busy({1});
  job[0].come_to(0, torchrun({"a.py"}));
  job.run_for(1min);
  EXPECT_THAT(job[0].happened(), ElementsAre("0 runs torchrun a.py alone"));
}

TEST(LauncherArbiter, OnOneNodeAWorldOfOneBeforeTheLauncherIsRightIfTheProgramHasAskedForThat) {
  for (const bool reads_size : {false, true}) {
    SimulatedJob job(1, 0, {.expects_launcher = true, .per_node_for = "torchrun"});
    job[0].arbiter().joining(-1, {.pid = 77, .size = 1, .reads_size = reads_size});
    EXPECT_EQ(job[0].happened().empty(), !reads_size);
  }
}

TEST(LauncherArbiter, TheOnlyCopyThatGoesOnGetsTheCluster) {
  SimulatedJob job(1, 2);
  job[0].arbiter().finished(1);
  job[0].come_to(0, torchrun({"a.py"}));
  job.run_for(1s);
  EXPECT_THAT(job[0].happened(), ElementsAre("0 runs torchrun a.py with the cluster"));
}

TEST(LauncherArbiter, AStepForRank0DoesNotWaitForNodesThatMayWaitForIt) {
  SimulatedJob job(2, 0, {.for_rank_0 = {"torchrun prepare.py"}});
  job[0].come_to(-1, torchrun({"prepare.py"}));
  job.run_for(1s);
  EXPECT_THAT(job[0].happened(), ElementsAre("-1 runs torchrun prepare.py alone"));
}

TEST(LauncherArbiter, LaunchersThatStartAtOnceAreNotPairedWithTheWrongOnes) {
  SimulatedJob job(2, 0);
  for (const int second : {0, 1}) {
    for (const int node : {0, 1}) {
      job[node].set_launchers_starting(2);
      job[node].come_to(-1, torchrun({node == second ? "a.py" : "b.py"}));
    }
    job.run_for(1min);
  }
  for (const int node : {0, 1}) {
    EXPECT_THAT(job[node].happened(), testing::UnorderedElementsAre("-1 runs torchrun a.py with the cluster",
                                                                    "-1 runs torchrun b.py with the cluster"));
  }
}

TEST(LauncherArbiter, IndependentCopiesEachRunTheirOwn) {
  SimulatedJob job(1, 2, {.policy = LauncherPolicy::independent});
  for (const int copy : {0, 1}) job[0].come_to(copy, torchrun({"a.py"}));
  EXPECT_THAT(job[0].happened(), ElementsAre("0 runs torchrun a.py alone", "1 runs torchrun a.py alone"));
  EXPECT_EQ(job[0].arbiter().warning(), "");
}

TEST(LauncherArbiter, ALauncherIsASideJobForAsLongAsItsCopyIsInAWorld) {
  SimulatedJob job(1, 1);
  job[0].arbiter().joining(0, {.pid = 77, .size = 1});
  job[0].come_to(0, torchrun({"evaluate.py"}));
  job.run_for(1s);
  job[0].end_process(77);
  job[0].come_to(0, torchrun({"next.py"}));
  job.run_for(1s);
  EXPECT_THAT(job[0].happened(),
              ElementsAre("0 runs torchrun evaluate.py alone", "0 runs torchrun next.py with the cluster"));
}

TEST(LauncherArbiter, AWorldThatOnlyTheJobsPortShowsMakesSideJobsToo) {
  SimulatedJob job(2, 1);
  job[0].arbiter().found({.is_port_used = true});
  job[0].come_to(0, torchrun({"evaluate.py"}));
  job.run_for(1s);
  EXPECT_THAT(job[0].happened(), ElementsAre("0 runs torchrun evaluate.py alone"));
}

TEST(LauncherArbiter, RefusesAWorldOfOneRankForEachNodeUnlessTheUserHasAskedForIt) {
  for (const std::string starter : {"torchrun", ""}) {
    SimulatedJob job(2, 0, {.expects_launcher = true, .per_node_for = starter});
    job[0].arbiter().joining(-1, {.pid = 77, .size = 2});
    EXPECT_EQ(job[0].happened().size(), starter.empty() ? 0U : 1U);
  }
}

TEST(LauncherArbiter, ALauncherThatGotPastTheHookMustDescribeTheJob) {
  SimulatedJob job(2, 0, {.musters_port = 2222});
  job[0].arbiter().found({.unhooked = {{-1, torchrun({"right.py"}, 2)}}});
  EXPECT_THAT(job[0].happened(), IsEmpty());
  job[0].arbiter().found({.unhooked = {{-1, torchrun({"wrong.py"}, 3)}}});
  EXPECT_THAT(job[0].happened(), ElementsAre(HasSubstr("whose flags do not describe this job of 2 nodes")));
}

TEST(LauncherArbiter, OneForASingleNodeThatGotPastTheHookFailsTheJobOnlyOnASecondNode) {
  SimulatedJob job(2, 0);
  job[0].arbiter().found({.unhooked = {{-1, torchrun({"a.py"})}}});
  job.run_for(1h);
  EXPECT_EQ(job.failure(), "");
  job[1].arbiter().found({.unhooked = {{-1, torchrun({"a.py"})}}});
  job.run_for(1s);
  EXPECT_THAT(job.failure(), HasSubstr("each would train a world of its own"));
}

TEST(LauncherArbiter, ARendezvousIsTheCopysOwnUnlessTheJobsPortIsUsed) {
  SimulatedJob job(2, 1);
  job[0].arbiter().found({.is_port_used = true, .serving_rendezvous = {0}});
  job[1].arbiter().found({.serving_rendezvous = {1}});
  EXPECT_THAT(job[0].happened(), IsEmpty());
  EXPECT_THAT(job[1].happened(), ElementsAre("1 has its own rendezvous"));
}

RC_GTEST_PROP(LauncherArbiter, HoweverLateItsCopiesComeAHiddenLauncherRunsOnceOnEachNodeOrIsRefused, ()) {
  const int nodes = any_between(1, 4);
  const int workers = any_between(1, 3);
  SimulatedJob job(nodes, workers);
  std::multimap<int, int> arrivals;
  for (int rank = 0; rank < nodes * workers; ++rank) arrivals.emplace(any_between(0, 600), rank);
  int now = 0;
  for (const auto& [second, rank] : arrivals) {
    job.run_for(1s * (second - std::exchange(now, second)));
    job[rank / workers].come_to(rank, torchrun({"train.py"}));
  }
  job.run_for(1s);
  for (int node = 0; node < nodes; ++node) {
    const Strings& happened = job[node].happened();
    if (workers == 1) RC_ASSERT(happened == Strings{cat(node, " runs torchrun train.py with the cluster")});
    if (workers > 1) RC_ASSERT(contains(happened.back(), "pass --per-node"));
  }
}

}  // namespace
}  // namespace muster
