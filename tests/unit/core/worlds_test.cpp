#include <numeric>

#include "generators.hpp"
#include "support.hpp"
#include "worlds/piped_runs.hpp"
#include "worlds/world_judge.hpp"
#include "worlds/world_witness.hpp"

namespace muster {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using Deed = message::WorldNews::Kind;
using Company = message::WorldNews::Company;

constexpr const char* leaders_address = "10.0.0.1";
constexpr int jobs_port = 5000;

// Each node's real WorldWitness and the leader's real WorldJudge.
class JobOfWorlds final : WorldWitness::Effects {
 public:
  JobOfWorlds(int nodes, int workers, bool expects_launcher = false)
      : roster_(roster_of(nodes, workers)), workers_(workers), judge_(roster_, /*hosts_mpi=*/false) {
    for (int node = 0; node < nodes; ++node)
      witnesses_.emplace_back(WorldWitness::Situation{roster_, node, expects_launcher}, static_cast<Effects&>(*this));
  }

  /// Returns the process.
  pid_t join(int worker, const WorldPlace& used, Company company = Company::none) {
    const message::WorldNews news{.pid = ++last_pid_,
                                  .location = {"train.py", 9, "main"},
                                  .used = used,
                                  .is_own_host = used.host == "localhost",
                                  .company = company};
    report(worker, {.news = news, .pid = last_pid_});
    return last_pid_;
  }
  pid_t join_as_given(int worker) { return join(worker, {worker, roster_->world_size(), leaders_address, jobs_port}); }
  void spawn_own_world(int worker, int port) {
    for (const int rank : {0, 1}) join(worker, {rank, 2, "localhost", port}, Company::spawned);
  }
  void does(int worker, Deed deed, const Strings& peers = {}) {
    report(worker, {.news = message::WorldNews{.kind = deed, .cure = "join it"}, .peers = peers});
  }
  void trains_and_listens(int worker, const std::string& address) {
    report(worker, {.news = message::WorldNews{.kind = Deed::trains}, .listens_on = {address}});
  }
  void has_joined(int worker, pid_t pid) {
    report(worker, {.news = message::WorldNews{.kind = Deed::has_joined, .pid = pid}, .pid = pid});
  }
  /// Returns its process group, in which something is left.
  pid_t succeed(int worker) {
    node_ = worker / workers_;
    witnesses_.at(node_).succeeded(worker, ++last_pid_);
    return -last_pid_;
  }
  void end(pid_t pid) {
    ended_.insert(pid);
    for (node_ = 0; node_ < std::ssize(witnesses_); ++node_) witnesses_[node_].tick();
  }

  [[nodiscard]] const std::string& refusal() const { return refusal_; }
  [[nodiscard]] const WorldJudge& judge() const { return judge_; }

 private:
  static std::shared_ptr<const Roster> roster_of(int nodes, int workers) {
    std::vector<Offer> offers(nodes, {.workers = workers, .ports = {jobs_port}});
    for (int node = 0; node < nodes; ++node) {
      offers[node].replica = {Role::trainer, node};
      offers[node].node = node;
      offers[node].address = cat("10.0.0.", node + 1);
    }
    return std::make_shared<const Roster>(make_roster(offers));
  }

  void report(int worker, const HookReport& report) {
    node_ = worker / workers_;
    witnesses_.at(node_).saw(worker, report);
  }
  void tell_leader(const message::WorldNews& news) override {
    const std::optional<Outcome> outcome = judge_.hear({news, {Role::trainer, node_}, node_, "host"});
    if (outcome && refusal_.empty())
      refusal_ = cat(outcome->text(), " | ", outcome->error.cause, " | ", outcome->error.cure);
  }
  bool is_alive(pid_t pid) override { return !ended_.contains(pid); }
  bool uses_mpi() override { return false; }

  std::shared_ptr<const Roster> roster_;
  int workers_;
  WorldJudge judge_;
  std::vector<WorldWitness> witnesses_;
  int node_ = 0;
  pid_t last_pid_ = 0;
  std::set<pid_t> ended_;
  std::string refusal_;
};

TEST(Worlds, TheWorkerThatTakesAnothersRankIsNamedWhicheverComesFirst) {
  for (const int first : {0, 1}) {
    JobOfWorlds job(2, 1);
    for (const int worker : {first, 1 - first}) job.join(worker, {0, 2, leaders_address, jobs_port});
    EXPECT_EQ(job.refusal().substr(0, job.refusal().rfind(" | ")),
              "status 78, rank 1 on node 1 (host) was given rank 1 of 2 at 10.0.0.1:5000, and joins a world as rank 0 "
              "of 2 at 10.0.0.1:5000 (train.py:9 in main) | rank 0 on node 0 joins as the same rank");
  }
}

TEST(Worlds, ARankThatItsWorldDoesNotHaveIsRefusedAtOnce) {
  JobOfWorlds job(2, 2);
  job.join(3, {3, 2, leaders_address, jobs_port});
  EXPECT_THAT(job.refusal(), HasSubstr("a world of 2 has no rank 3"));
}

TEST(Worlds, AWaitIsEndlessOnlyOnceEveryWorkerWaits) {
  const std::map<std::string, std::function<WorldPlace(int)>> places_by_cause = {
      {"looks for the leader on localhost", [](int rank) { return WorldPlace{rank, 2, "localhost", jobs_port}; }},
      {"waits for 8 ranks, and the job has 2",
       [](int rank) { return WorldPlace{rank, 8, leaders_address, jobs_port}; }},
      {"do not meet at one address and port", [](int rank) { return WorldPlace{rank, 2, leaders_address, 7 + rank}; }}};
  for (const auto& [cause, place_of] : places_by_cause) {
    JobOfWorlds job(2, 1);
    job.join(1, place_of(1));
    EXPECT_EQ(job.refusal(), "");
    job.join(0, place_of(0));
    EXPECT_THAT(job.refusal(), HasSubstr(cause));
  }
}

TEST(Worlds, AWorkerWithOtherProcessesMayYetBringTheMissingRanks) {
  JobOfWorlds job(2, 1);
  job.join(0, {0, 3, leaders_address, jobs_port}, Company::some);
  job.join(1, {1, 3, leaders_address, jobs_port});
  EXPECT_EQ(job.refusal(), "");
}

TEST(Worlds, Rank0MayListenOnLocalhostWhileTheOthersKnowItByAnyName) {
  JobOfWorlds job(3, 1);
  job.join(0, {0, 3, "localhost", 7});
  job.join(1, {1, 3, "master-0.invalid", 7});
  job.join(2, {2, 3, leaders_address, 7});
  for (const int worker : {0, 1}) job.does(worker, Deed::trains);
  EXPECT_EQ(job.refusal(), "");
}

TEST(Worlds, OneWorkerMayWaitForStrangersButNotOnTheJobsPort) {
  for (const int port : {7, jobs_port}) {
    JobOfWorlds job(1, 1);
    job.join(0, {0, 2, leaders_address, port});
    EXPECT_EQ(job.refusal().empty(), port == 7);
  }
}

TEST(Worlds, CopiesThatEachSpawnTheSameRanksNeedPerNode) {
  JobOfWorlds job(2, 2);
  for (const int worker : {0, 1}) job.join(worker, {0, 4, leaders_address, jobs_port}, Company::spawned);
  EXPECT_THAT(job.refusal(), AllOf(HasSubstr("spawns its own workers"), HasSubstr("| pass --per-node")));
}

TEST(Worlds, TheSecondWorldOfItsOwnFailsTheJob) {
  JobOfWorlds job(2, 1);
  job.spawn_own_world(0, 7);
  job.spawn_own_world(0, 8);
  EXPECT_EQ(job.refusal(), "");
  job.spawn_own_world(1, 7);
  EXPECT_THAT(job.refusal(), AllOf(HasSubstr("they would train apart"), HasSubstr("--independent")));
}

TEST(Worlds, TheSecondWorkerThatTrainsOutsideAWorldFailsTheJob) {
  JobOfWorlds job(1, 2);
  for (const int worker : {0, 1}) job.join(worker, {0, 1, "localhost", 7 + worker});
  job.does(0, Deed::trains);
  job.does(0, Deed::trains);
  EXPECT_EQ(job.refusal(), "");
  job.does(1, Deed::trains, {"192.0.2.1"});
  EXPECT_THAT(job.refusal(), AllOf(HasSubstr("trains without having joined"), HasSubstr("| join it")));
}

TEST(Worlds, WorkersThatAreConnectedMayMeetByOtherMeans) {
  JobOfWorlds job(2, 1);
  job.does(0, Deed::trains, {"10.0.0.2"});
  job.does(1, Deed::trains, {leaders_address});
  EXPECT_EQ(job.refusal(), "");
}

TEST(Worlds, AConnectionOfOneWorkerAloneExcusesNobody) {
  JobOfWorlds job(2, 1);
  job.does(1, Deed::trains);
  job.does(0, Deed::trains, {"10.0.0.2"});
  EXPECT_THAT(job.refusal(), HasSubstr("rank 1 on node 1 (host) trains without"));
}

TEST(Worlds, NodesDoNotMeetOnLoopback) {
  for (const int nodes : {1, 2}) {
    JobOfWorlds job(nodes, 2 / nodes);
    job.does(0, Deed::trains, {"127.0.0.1"});
    job.trains_and_listens(1, "127.0.0.1");
    EXPECT_EQ(job.refusal().empty(), nodes == 1);
    EXPECT_EQ(job.judge().closing_warning().empty(), nodes == 1);
  }
}

TEST(Worlds, WorkersThatOnlyListenMayMeetLaterAndArePointedOut) {
  JobOfWorlds job(2, 1);
  for (const int worker : {0, 1}) job.trains_and_listens(worker, "0.0.0.0");
  EXPECT_EQ(job.refusal(), "");
  EXPECT_THAT(job.judge().closing_warning(), HasSubstr("unless they met later"));
}

TEST(Worlds, AWorkerThatFinishesWithoutJoiningIsNamedWhicheverComesFirst) {
  for (const bool is_awaited_already : {false, true}) {
    JobOfWorlds job(3, 1);
    if (is_awaited_already) job.join_as_given(0);
    const pid_t leftovers = job.succeed(2);
    EXPECT_EQ(job.refusal(), "");
    job.end(leftovers);
    if (!is_awaited_already) job.join_as_given(0);
    EXPECT_THAT(job.refusal(), HasSubstr("status 1, rank 2 on node 2 (host) exited with status 0 without having joined "
                                         "the world | rank 0 on node 0 would wait for it for ever (train.py:9"));
  }
}

TEST(Worlds, AWorkerThatHasJoinedOneWorldMayStillMissTheNext) {
  JobOfWorlds job(2, 1);
  for (const pid_t pid : {job.join_as_given(0), job.join_as_given(1)}) job.end(pid);
  job.end(job.succeed(1));
  EXPECT_EQ(job.refusal(), "");
  job.join_as_given(0);
  EXPECT_THAT(job.refusal(), HasSubstr("without having joined"));
}

TEST(Worlds, AWorkerThatHasJoinedMayFinishBeforeTheLastOneComes) {
  JobOfWorlds job(3, 1);
  job.join_as_given(0);
  job.end(job.join_as_given(1));
  job.end(job.succeed(1));
  EXPECT_EQ(job.refusal(), "");
}

TEST(Worlds, AWorkerWithoutTheHookMayFinishOnceTheOthersAreInside) {
  JobOfWorlds job(2, 1);
  job.has_joined(0, job.join_as_given(0));
  job.end(job.succeed(1));
  EXPECT_EQ(job.refusal(), "");
}

TEST(Worlds, JoinsAsGivenAreRightEvenIfEachNodeTakesTheAddressForItsOwn) {
  WorldJudge judge(std::make_shared<const Roster>(
                       make_roster({{.address = "a"}, {.replica = {Role::trainer, 1}, .node = 1, .address = "b"}})),
                   false);
  for (const int rank : {0, 1}) {
    const WorldPlace place{rank, 2, "name", 7};
    const message::WorldNews news{.given = place, .used = place, .is_own_host = true, .company = Company::none};
    EXPECT_FALSE(judge.hear({news, {Role::trainer, rank}}));
  }
}

TEST(Worlds, NothingIsApartBesideTheJobsWorldOrItsLauncher) {
  for (const bool expects_launcher : {false, true}) {
    JobOfWorlds job(3, 1, expects_launcher);
    if (!expects_launcher) job.join_as_given(2);
    for (const int worker : {0, 1}) {
      job.spawn_own_world(worker, 7);
      job.does(worker, Deed::trains);
    }
    EXPECT_EQ(job.refusal(), "");
  }
}

TEST(Worlds, GradientsAndAnUnhostedMpiAreJudgedAtTheEnd) {
  JobOfWorlds job(2, 1);
  for (const int worker : {0, 1}) {
    job.does(worker, Deed::computes_gradients);
    job.does(worker, Deed::is_alone_in_mpi);
  }
  EXPECT_EQ(job.refusal(), "");
  EXPECT_THAT(job.judge().closing_warning(), HasSubstr("computed gradients"));
  EXPECT_THAT(job.judge().closing_failure().value().summary, HasSubstr("the only rank of its MPI world"));
  job.join_as_given(0);
  EXPECT_EQ(job.judge().closing_warning(), "");
  EXPECT_FALSE(job.judge().closing_failure());
}

RC_GTEST_PROP(Worlds, AnyNumberingOfTheRanksIsRightInAnyOrderAndAgainAndAgain, ()) {
  const int nodes = any_between(1, 4);
  const int workers = any_between(1, 4);
  JobOfWorlds job(nodes, workers);
  for (int worlds = any_between(1, 4); worlds > 0; --worlds) {
    std::vector<int> to_come(static_cast<std::size_t>(nodes) * workers);
    std::iota(to_come.begin(), to_come.end(), 0);
    const int shift = any_between(0, 9);
    const int port = *rc::gen::element(jobs_port, 7);
    std::vector<pid_t> processes;
    while (!to_come.empty()) {
      const auto next = to_come.begin() + *rc::gen::inRange<std::ptrdiff_t>(0, std::ssize(to_come));
      processes.push_back(
          job.join(*next, {(*next + shift) % (nodes * workers), nodes * workers, leaders_address, port}));
      to_come.erase(next);
    }
    for (const pid_t pid : processes) job.end(pid);
  }
  for (int worker = 0; worker < nodes * workers; ++worker) job.does(worker, Deed::trains);
  RC_ASSERT(job.refusal().empty());
}

RC_GTEST_PROP(HookReport, ValuesOfAnyKindAreRead, ()) {
  const Strings values = {"null",           "-7", "1e99", "\"joins\"", R"("\u001b")", "[[]]", R"([{"line": "x"}])",
                          R"({"rank": []})"};
  Strings members;
  for (const char* key : {"kind", "pid", "given", "used", "stack", "company", "peers", "variables_with_rank"})
    members.push_back(cat('"', key, "\": ", *rc::gen::elementOf(values)));
  const HookReport report = read_hook_report(cat('{', join(members, ", "), '}'));
  RC_ASSERT(report.news.has_value() == members.front().ends_with("\"joins\""));
  RC_ASSERT(report.pid >= -1);
}

class Piped : public testing::Test {
 protected:
  void begin(pid_t pid, bool is_piped, bool may_be_killed = false) {
    alive_.insert(pid);
    runs_.saw(0, {.news = message::WorldNews{}, .pid = pid, .is_piped = is_piped, .may_be_killed = may_be_killed}, {});
  }
  void begin_behind_timeout(pid_t pid, Duration limit) {
    alive_.insert(pid);
    runs_.saw(0, {.news = message::WorldNews{}, .pid = pid, .is_piped = true, .time_left = limit}, {});
  }
  void tick_at(Duration time) { runs_.tick(Clock::time_point{} + time); }
  void import_framework(pid_t pid) { runs_.saw(0, {.pid = pid, .is_piped = true, .may_join = true}, {}); }
  void end(pid_t pid, std::optional<int> status) {
    alive_.erase(pid);
    statuses_[pid] = status;
  }
  [[nodiscard]] std::optional<PipedRuns::Failure> hidden() const { return runs_.hidden_failure(0); }

 private:
  std::set<pid_t> alive_;
  std::map<pid_t, std::optional<int>> statuses_;
  PipedRuns runs_{{.is_alive = [this](pid_t pid) { return alive_.contains(pid); },
                   .status_of = [this](pid_t pid) { return statuses_.at(pid); }}};
};

TEST_F(Piped, OnlyTheLastRunCounts) {
  begin(1, true);
  EXPECT_FALSE(hidden());
  end(1, 3);
  EXPECT_EQ(hidden().value().status, 3);
  begin(2, false);
  end(2, 1);
  EXPECT_FALSE(hidden());
}

TEST_F(Piped, OnlyAnEndBeforeItsTimeLimitIsAFailure) {
  begin_behind_timeout(1, 60s);
  tick_at(59s);
  end(1, 1);
  tick_at(60s);
  EXPECT_FALSE(hidden());
  begin_behind_timeout(2, 60s);
  end(2, 1);
  tick_at(59s);
  tick_at(61s);
  EXPECT_TRUE(hidden());
}

TEST_F(Piped, ARanksSideJobMayFail) {
  begin(1, false);
  begin(2, true);
  end(2, 1);
  end(1, 0);
  EXPECT_FALSE(hidden());
}

TEST_F(Piped, AProgramThatJoinsNothingCountsOnlyUntilAWorldHasRun) {
  import_framework(1);
  end(1, 1);
  EXPECT_TRUE(hidden());
  begin(2, false);
  end(2, 0);
  import_framework(3);
  end(3, 1);
  EXPECT_FALSE(hidden());
}

TEST_F(Piped, AKillIsAFailureUnlessTheProgramHasSpawnedThatProcess) {
  begin(1, true, /*may_be_killed=*/true);
  end(1, std::nullopt);
  EXPECT_FALSE(hidden());
  begin(2, true);
  end(2, std::nullopt);
  EXPECT_EQ(hidden().value().status, std::nullopt);
}

}  // namespace
}  // namespace muster
