#include "blame/blame.hpp"

#include "base/files.hpp"
#include "base/parse_json.hpp"
#include "blame/straggler.hpp"
#include "blame/verdicts.hpp"
#include "generators.hpp"
#include "support.hpp"

namespace muster {
namespace {

using WorkerState = WorkerSnapshot::State;

int number_at(const Json& object, const char* key) {
  return static_cast<int>(parse_integer(object[key].text()).value());
}

// The form of evidence_json.
JobSnapshot recorded(const std::string& name) {
  const Json workers = parse_json(read_file(cat(MUSTER_TEST_DATA "/snapshots/", name, ".json")).value());
  JobSnapshot job;
  for (const Json& one : workers.items()) {
    WorkerSnapshot worker{
        .rank = number_at(one, "rank"), .node = number_at(one, "node"), .state = WorkerState::running};
    while (state_name(worker.state) != one["state"].text())
      worker.state = static_cast<WorkerState>(static_cast<int>(worker.state) + 1);
    worker.is_waiting = one["waiting"].text() == "true";
    worker.is_moving = one["moving"].text() == "true";
    worker.still_for = Duration(number_at(one, "still_ms"));
    worker.error = {.line = one["error"].text(),
                    .loss = one["lost_peers"].text() == "true" ? PeerLoss::timeout : PeerLoss::none};
    for (const Json& group : one["groups"].items()) {
      worker.groups.push_back({group["group"].text(), number_at(group, "entered"), number_at(group, "waits_in"),
                               group["operation"].text(), group["sizes"].text(), group["precedent"].text() == "true",
                               Duration(number_at(group, "ms"))});
    }
    for (const Json& frame : one["stack"].items())
      worker.stack.push_back({frame["file"].text(), number_at(frame, "line"), frame["function"].text()});
    job.workers.push_back(worker);
  }
  return job;
}

std::string blamed(const JobSnapshot& job) { return names_of(find_blame(job, 1s).culprits); }

WorkerSnapshot at_line(int rank, int line, bool is_waiting = false) {
  return {.rank = rank,
          .node = rank,
          .host = cat("gpu-", rank),
          .state = WorkerState::sleeping,
          .stack = {{"/app/train.py", line, "step"}},
          .is_waiting = is_waiting,
          .still_for = 10min};
}

WorkerSnapshot with_counts(WorkerSnapshot worker, std::vector<GroupProgress> groups) {
  worker.groups = std::move(groups);
  return worker;
}

GroupProgress waiting_in(const std::string& group, int number, const std::string& operation = "all-reduce") {
  return {.group = group, .entered = number, .waits_in = number, .operation = operation, .waited = 10min};
}

TEST(Blame, NamesTheCulpritOfEachRecordedHang) {
  for (const auto& [name, evidence] : StringMap{{"loader", "which it has not entered"},
                                                {"gil", "in no such call"},
                                                {"stopped", "has stopped it"},
                                                {"other-collective", "as earlier ones were"},
                                                {"raise", "An exception"},
                                                {"stall-below-torchrun", "which it has not entered"},
                                                {"mpi4py", "in no such call"}}) {
    const JobSnapshot job = recorded(name);
    EXPECT_EQ(blamed(job), "rank 1") << name;
    EXPECT_THAT(find_blame(job, 1s).evidence, testing::HasSubstr(evidence)) << name;
  }
}

TEST(Blame, NamesNobodyInTheRecordedJobsWhereNobodyStandsOut) {
  for (const char* name : {"healthy-and-quiet", "all-asleep", "all-receive", "without-python"})
    EXPECT_EQ(blamed(recorded(name)), "") << name;
}

TEST(Blame, FollowsAChainOfGroupsToItsEnd) {
  const JobSnapshot job{.workers = {with_counts(at_line(0, 1, true), {waiting_in("a", 5)}),
                                    with_counts(at_line(1, 2, true), {{"a", 4}, waiting_in("b", 9)}),
                                    with_counts(at_line(2, 3), {{"b", 8}})}};
  EXPECT_EQ(blamed(job), "rank 2");
  EXPECT_EQ(ranks_of(find_blame(job, 1s).waiting), (std::vector{0, 1}));
}

TEST(Blame, NamesNobodyInACircleOrWhereAllHaveEntered) {
  EXPECT_EQ(blamed({.workers = {with_counts(at_line(0, 1, true), {waiting_in("a", 5), {"b", 8}}),
                                with_counts(at_line(1, 2, true), {{"a", 4}, waiting_in("b", 9)})}}),
            "");
  // On a GPU each rank waits wherever it next needs a result.
  EXPECT_EQ(blamed({.workers = {with_counts(at_line(0, 1), {waiting_in("a", 5)}),
                                with_counts(at_line(1, 1), {waiting_in("a", 5)}),
                                with_counts(at_line(2, 7), {waiting_in("a", 5)})}}),
            "");
}

TEST(Blame, TwoRanksInDifferentCollectivesAreEqualWithoutAHabit) {
  EXPECT_EQ(blamed({.workers = {with_counts(at_line(0, 1, true), {waiting_in("a", 1)}),
                                with_counts(at_line(1, 2, true), {waiting_in("a", 1, "barrier")})}}),
            "");
}

TEST(Blame, AShortWaitIsNoEvidence) {
  JobSnapshot job{
      .workers = {with_counts(at_line(0, 1, true), {waiting_in("a", 5)}), with_counts(at_line(1, 2), {{"a", 4}})}};
  EXPECT_EQ(blamed(job), "rank 1");
  job.workers[0].still_for = 200ms;
  job.workers[0].groups[0].waited = 200ms;
  EXPECT_EQ(blamed(job), "");
}

TEST(Blame, AnOddStackIsOnlyAGuessAndNeedsAMajority) {
  const JobSnapshot job{.workers = {at_line(0, 1), at_line(1, 2), at_line(2, 1)}};
  EXPECT_EQ(blamed(job), "rank 1");
  EXPECT_THAT(find_blame(job, 1s).evidence, testing::HasSubstr("guess"));
  EXPECT_EQ(blamed({.workers = {at_line(0, 1), at_line(1, 2)}}), "");
  EXPECT_EQ(blamed({.workers = {at_line(0, 1), at_line(1, 2, true), at_line(2, 1)}}), "");
}

TEST(Blame, ARankThatHasLeftEarlyIsNamedButNotOneThatCannotBeRead) {
  EXPECT_EQ(blamed({.workers = {at_line(0, 1, true), {.rank = 1, .state = WorkerState::finished}}}), "rank 1");
  EXPECT_EQ(blamed({.workers = {at_line(0, 1, true), {.rank = 1, .state = WorkerState::running}}}), "");
}

TEST(Blame, TheLeaderDoesNotBlameEveryoneElseForItsOwnDeafness) {
  EXPECT_EQ(blamed({.workers = {at_line(0, 1, true), {.rank = 1, .node = 1}, {.rank = 2, .node = 2}}}), "");
}

RC_GTEST_PROP(Blame, TheOneRankThatIsBehindIsFoundInAReportThatFitsAScreen, ()) {
  const int ranks = any_between(2, 2048);
  const int culprit = any_between(0, ranks - 1);
  JobSnapshot job;
  for (int rank = 0; rank < ranks; ++rank)
    job.workers.push_back(with_counts(at_line(rank, rank % 50, rank % 3 == 0),
                                      {rank == culprit ? GroupProgress{"0", 1203} : waiting_in("0", 1204)}));
  const Outcome outcome = hang_outcome(job, 10min, "it is silent");
  RC_ASSERT(outcome.rank == culprit);
  RC_ASSERT(std::ssize(outcome.waiting) == ranks - 1);
  RC_ASSERT(outcome.evidence.ends_with("for it in all-reduce 1204, which it has not entered."));
  const Strings lines = split(cat(outcome.summary, '\n', outcome.evidence, places_text(outcome.stacks)), "\n");
  RC_ASSERT(lines.size() <= 7U);
  RC_ASSERT(std::ranges::all_of(lines, [](const std::string& line) { return line.size() < 120; }));
}

int straggler_of(const std::vector<double>& waiting_shares, int samples = 100) {
  std::vector<Pace> paces;
  for (const double share : waiting_shares)
    paces.push_back({.rank = static_cast<int>(paces.size()), .samples = samples, .waiting_share = share});
  return find_straggler(paces).value_or(Straggler{}).rank;
}

TEST(Straggler, IsTheOneThatClearlyWaitsLeast) {
  EXPECT_EQ(straggler_of({0.66, 0.02}), 1);
  EXPECT_EQ(straggler_of({0.6, 0.7, 0.1, 0.65}), 2);
  EXPECT_EQ(straggler_of({0.4, 0.3, 0.35}), -1);
  EXPECT_EQ(straggler_of({0.1, 0.12, 0.7, 0.7}), -1);
  EXPECT_EQ(straggler_of({0.6, 0.3}, 20), -1);
}

}  // namespace
}  // namespace muster
