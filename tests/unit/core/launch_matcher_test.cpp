#include "launch/launch_matcher.hpp"

#include "generators.hpp"
#include "support.hpp"

namespace muster {
namespace {

using Verdict = message::AnswerLaunch::Verdict;

LaunchMatcher matcher_of(int nodes) {
  std::vector<Offer> offers;
  for (int node = 0; node < nodes; ++node)
    offers.push_back({.replica = {Role::trainer, node}, .node = node, .ports = {5000}});
  return {std::make_shared<const Roster>(make_roster(offers)), 20min};
}

std::string decided(LaunchMatcher& matcher, Time now) {
  const LaunchMatcher::Decisions decisions = matcher.decide(now);
  if (decisions.failure) return decisions.failure->text();
  std::set<std::string> answers;
  for (const auto& [trainer, answer] : decisions.answers) {
    std::string verdict = answer.verdict == Verdict::alone ? "alone" : "side job";
    if (answer.verdict == Verdict::together) verdict = cat("port ", answer.port);
    answers.insert(cat(trainer.index, ": ", verdict));
  }
  return join(answers, ", ");
}

constexpr Replica node_0{Role::trainer, 0};
constexpr Replica node_1{Role::trainer, 1};

TEST(LaunchMatcher, ALauncherWaitsForASlowNodeUntilTheJoinTimeout) {
  LaunchMatcher matcher = matcher_of(2);
  matcher.ask(node_0, {.title = "a"}, 0s);
  EXPECT_EQ(matcher.decide(11s).notices.size(), 1U);
  EXPECT_EQ(decided(matcher, 19min), "");
  EXPECT_THAT(decided(matcher, 20min), testing::StartsWith("status 69, `a` on node 0 waited for node 1"));
}

TEST(LaunchMatcher, OneThatHasRunAloneNeverRunsOnASecondNode) {
  LaunchMatcher matcher = matcher_of(2);
  matcher.ask(node_0, {.state = message::AskLaunch::State::released, .title = "a"}, 0s);
  matcher.finished(node_0);
  matcher.ask(node_1, {.title = "a"}, 1min);
  EXPECT_THAT(decided(matcher, 2min), testing::StartsWith("status 78, `a` on node 1 also runs on node 0"));
}

TEST(LaunchMatcher, ALauncherBeforeAWorldThatOthersAreJoiningIsASideJob) {
  LaunchMatcher matcher = matcher_of(2);
  matcher.joined_world(1);
  matcher.ask(node_0, {.title = "a"}, 0s);
  EXPECT_EQ(decided(matcher, 0s), "0: side job");
  // Once both have left that world, a launcher is the script's next step.
  matcher.ask(node_0, {.title = "b", .worlds_joined = 1}, 0s);
  matcher.ask(node_1, {.title = "b", .worlds_joined = 1}, 0s);
  EXPECT_EQ(decided(matcher, 0s), "0: port 5000, 1: port 5000");
}

TEST(LaunchMatcher, LaunchersForSeveralNodesMayRunDifferentPrograms) {
  LaunchMatcher matcher = matcher_of(2);
  matcher.ask(node_0, {.title = "server", .outline = 1, .wants_peers = true}, 0s);
  matcher.ask(node_1, {.title = "client", .outline = 2, .wants_peers = true}, 0s);
  EXPECT_EQ(decided(matcher, 0s), "0: port 5000, 1: port 5000");
}

TEST(LaunchMatcher, ValuesMayDifferBetweenNodesButAMistakenMeetingIsFoundOut) {
  LaunchMatcher matcher = matcher_of(2);
  matcher.ask(node_0, {.title = "a", .arguments = 1}, 0s);
  matcher.ask(node_1, {.title = "a", .arguments = 2}, 0s);
  EXPECT_EQ(decided(matcher, 0s), "0: port 5000, 1: port 5000");
  matcher.ask(node_1, {.title = "a", .arguments = 2}, 3s);
  EXPECT_EQ(decided(matcher, 3s), "");
  matcher.ask(node_0, {.title = "a", .arguments = 2}, 3s);
  EXPECT_THAT(decided(matcher, 3s), testing::StartsWith("status 78, `a` on node 0 has already run on node 1"));
}

TEST(LaunchMatcher, TheOthersWaitForAsLongAsAStepForOneNodeTakes) {
  LaunchMatcher matcher = matcher_of(2);
  matcher.ask(node_0, {.title = "a", .outline = 1}, 0s);
  matcher.ask(node_1, {.title = "a", .outline = 2}, 0s);
  EXPECT_EQ(decided(matcher, 0s), "0: alone");
  EXPECT_EQ(decided(matcher, 10min), "");
  matcher.ask(node_0, {.title = "a", .outline = 2}, 10min);
  EXPECT_EQ(decided(matcher, 10min), "0: port 5000, 1: port 5000");
}

TEST(LaunchMatcher, LaunchersThatStartAtOnceFindTheirOwnInAnyOrder) {
  EXPECT_TRUE(rc::check([] {
    const int nodes = *rc::gen::inRange(1, 5);
    const int launchers = *rc::gen::inRange(1, 4);
    std::vector<std::pair<int, int>> to_come;
    for (int at = 0; at < nodes * launchers; ++at) to_come.emplace_back(at % nodes, at / nodes);

    LaunchMatcher matcher = matcher_of(nodes);
    std::map<int, std::vector<int>> ports_by_launcher;
    while (!to_come.empty()) {
      const auto next = to_come.begin() + *rc::gen::inRange<std::ptrdiff_t>(0, std::ssize(to_come));
      const auto [node, launcher] = *next;
      to_come.erase(next);
      const bool has_sibling = std::ranges::count(to_come, node, &std::pair<int, int>::first) > 0;
      matcher.ask({Role::trainer, node},
                  {.id = launcher,
                   .arguments = static_cast<std::uint64_t>(launcher),
                   .has_sibling = has_sibling,
                   .free_port = 6000 + launcher},
                  0s);
      for (const auto& [trainer, answer] : matcher.decide(0s).answers)
        ports_by_launcher[answer.id].push_back(answer.port);
    }
    std::set<int> distinct;
    for (const auto& [launcher, ports] : ports_by_launcher) {
      RC_ASSERT(std::ranges::count(ports, ports.front()) == nodes);
      distinct.insert(ports.front());
    }
    RC_ASSERT(std::ssize(distinct) == launchers);
  }));
}

}  // namespace
}  // namespace muster
