// The preflight's rules on modelled hardware, and then its protocol in the simulation.
#include <bit>
#include <random>

#include "base/format.hpp"
#include "preflight/figures.hpp"
#include "preflight/verdict.hpp"
#include "probes/exact_product.hpp"
#include "simulation.hpp"
#include "support.hpp"

namespace muster::preflight {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Key;
using testing::Pair;
using testing::SizeIs;

// A share of 0 stands for a failure.
struct Hardware {
  int nodes = 4;
  int gpus = 2;
  std::map<DeviceId, double> device_shares;
  std::map<DeviceId, double> link_shares;
  double link_rate = 2e8;
  double noise = 0.03;
  std::uint64_t seed = 0;
  std::function<void(const std::vector<Probe>& round, Measurement&)> adjust;
};

struct Examined {
  Verdict verdict;
  Json figures;
  int rounds_of_pairs = 0;
};

double share_in(const Hardware& hardware, const Probe& probe) {
  if (probe.test == Test::within_node) return 1;
  const auto& shares = probe.test == Test::products ? hardware.device_shares : hardware.link_shares;
  double share = 1;
  for (const DeviceId device : probe.devices) share = std::min(share, shares.contains(device) ? shares.at(device) : 1);
  return share;
}

Examined examine(const Hardware& hardware, int spares = 1, int most_rounds_of_pairs = 100) {
  Nodes nodes;
  for (int node = 0; node < hardware.nodes; ++node) {
    nodes[node].host = cat("host-", node);
    for (int gpu = 0; gpu < hardware.gpus; ++gpu) nodes[node].gpus.push_back(gpu);
  }
  std::mt19937_64 random(hardware.seed);
  std::normal_distribution<double> normal;
  Measurements measurements;
  for (int rounds = 0;;) {
    const Examination examination(nodes, measurements);
    const std::vector<Probe> round = examination.next_probes();
    if (round.empty() || rounds == most_rounds_of_pairs)
      return {judge(examination, spares), figures_of(examination), rounds};
    if (round.front().test >= Test::gpu_link) ++rounds;
    for (const Probe& probe : round) {
      const double full = probe.test == Test::products ? 5e14 : hardware.link_rate;
      Measurement measured{probe, {.rate = full * share_in(hardware, probe) * (1 + hardware.noise * normal(random))}};
      if (measured.reading.rate == 0) measured.reading.fault = Fault::hang;
      if (hardware.adjust) hardware.adjust(round, measured);
      measurements.push_back(measured);
    }
  }
}

TEST(Preflight, EveryBadLinkOrGpuOfASmallJobIsNamed) {
  for (int nodes = 3; nodes <= 9; ++nodes) {
    for (int bad = 0; bad < 2 * nodes; ++bad) {
      const DeviceId device{bad / 2, bad % 2};
      const auto expect_named = [&](Hardware hardware, const std::string& words) {
        hardware.nodes = nodes;
        hardware.seed = bad;
        const Verdict verdict = examine(hardware).verdict;
        EXPECT_THAT(verdict.unfit, ElementsAre(Pair(device.node, HasSubstr(words)))) << nodes << " nodes";
        EXPECT_THAT(verdict.doubts, IsEmpty());
      };
      expect_named({.link_shares = {{device, 0.5}}}, cat("the link of GPU ", device.gpu, " reached only"));
      expect_named({.link_shares = {{device, 0}}}, cat("the link of GPU ", device.gpu, " did not finish"));
      expect_named({.device_shares = {{device, 0.75}}, .noise = 0.02}, cat("GPU ", device.gpu, " reached only"));
      expect_named({.device_shares = {{device, 0}}}, cat("GPU ", device.gpu, " did not finish"));
    }
  }
}

TEST(Preflight, AnErrorMustComeTwice) {
  for (const int errors : {1, 2}) {
    int left = errors;
    const auto fail = [&](const std::vector<Probe>& /*round*/, Measurement& measured) {
      const bool is_chosen = measured.probe.devices == std::vector<DeviceId>{{1, 0}};
      if (is_chosen && left-- > 0) measured.reading = {.fault = Fault::error, .error = "busy"};
    };
    EXPECT_EQ(std::ssize(examine({.adjust = fail}).verdict.unfit), errors - 1);
  }
}

TEST(Preflight, ANodeThatLacksGpusIsNamedAndTheOthersLinksAreStillTested) {
  const Nodes nodes = {{0, {"a", {0, 1}}}, {1, {"b", {0, 1}}}, {2, {"c", {}}}};
  Measurements measurements;
  for (std::vector<Probe> round; !(round = Examination(nodes, measurements).next_probes()).empty();) {
    for (const Probe& probe : round) measurements.push_back({probe, {.rate = 1e9}});
  }
  EXPECT_EQ(measurements.back().probe.test, preflight::Test::gpu_link);
  EXPECT_THAT(judge(Examination(nodes, measurements), 0).doubts,
              ElementsAre("node 2 (c) has 0 GPUs, where others have 2"));
}

TEST(Preflight, NoHealthyNodeIsBlamed) {
  for (std::uint64_t seed = 0; seed < 1000; ++seed) {
    const Verdict verdict = examine({.nodes = static_cast<int>(1 + seed % 16), .gpus = 4, .seed = seed}).verdict;
    ASSERT_THAT(verdict.unfit, IsEmpty()) << "seed " << seed;
    ASSERT_THAT(verdict.doubts, IsEmpty()) << "seed " << seed;
  }
}

TEST(Preflight, ThreeRoundsOfPairsFindTheBadAmong1024Nodes) {
  constexpr int nodes = 1024;
  int planted = 0;
  int found = 0;
  for (std::uint64_t seed = 0; seed < 20; ++seed) {
    Hardware hardware{.nodes = nodes, .gpus = 8, .seed = seed};
    std::mt19937_64 random(seed);
    std::set<int> bad;
    while (std::ssize(bad) < nodes / 50) bad.insert(static_cast<int>(random() % nodes));
    for (const int node : bad) hardware.link_shares[{node, node % 8}] = node % 3 == 0 ? 0 : 0.5;
    const Verdict verdict = examine(hardware, /*spares=*/nodes, /*most_rounds_of_pairs=*/3).verdict;
    for (const auto& [node, reason] : verdict.unfit) ASSERT_TRUE(bad.contains(node)) << reason;
    planted += static_cast<int>(bad.size());
    found += static_cast<int>(verdict.unfit.size());
  }
  std::cout << found << " of " << planted << " were found\n";
  EXPECT_GE(found, 0.99 * planted);
}

TEST(Preflight, AHealthyJobNeedsOneRoundOfPairs) { EXPECT_EQ(examine({.nodes = 64}).rounds_of_pairs, 1); }

TEST(Preflight, FailuresGetTheSparesFirstAndThenTheSlowest) {
  const Hardware hardware{.nodes = 8, .device_shares = {{{1, 0}, 0.7}, {{2, 0}, 0.4}, {{3, 1}, 0}}};
  EXPECT_THAT(examine(hardware, 2).verdict.unfit, ElementsAre(Key(2), Key(3)));
  const Verdict without_spares = examine(hardware, 0).verdict;
  EXPECT_THAT(without_spares.unfit, ElementsAre(Key(3)));
  EXPECT_THAT(without_spares.doubts, ElementsAre(HasSubstr("node 2 (host-2), GPU 0 reached"), HasSubstr("node 1")));
}

TEST(Preflight, AFailureThatAllNodesShareBlamesNoneAndTheLinksAreTestedByTcp) {
  Hardware hardware{.nodes = 3};
  for (int node = 0; node < 3; ++node) hardware.device_shares[{node, 1}] = 0;
  const Examined examined = examine(hardware);
  EXPECT_THAT(examined.verdict.unfit, IsEmpty());
  EXPECT_THAT(examined.verdict.doubts, ElementsAre(HasSubstr("no node has passed")));
  EXPECT_THAT(link_table(examined.figures).at(0), ElementsAre("LINK", "TCP"));
}

TEST(Preflight, LinksThatWorkNowhereAreNotTriedAgainAndAgain) {
  Hardware hardware{.nodes = 16, .gpus = 1};
  for (int node = 0; node < 16; ++node) hardware.link_shares[{node, 0}] = 0;
  const Examined examined = examine(hardware);
  EXPECT_THAT(examined.verdict.unfit, IsEmpty());
  EXPECT_THAT(examined.verdict.doubts, SizeIs(1));
  EXPECT_EQ(examined.rounds_of_pairs, 1);
}

TEST(Preflight, OnASingleNodeTheOtherGpusAreTheWitnesses) {
  EXPECT_THAT(examine({.nodes = 1, .device_shares = {{{0, 1}, 0}}}).verdict.unfit, ElementsAre(Key(0)));
  EXPECT_THAT(examine({.nodes = 1, .gpus = 1, .device_shares = {{{0, 0}, 0}}}).verdict.unfit, IsEmpty());
}

TEST(Preflight, OfTwoNodesTheLinkIsNamedAndNeitherEnd) {
  const Verdict verdict = examine({.nodes = 2, .link_shares = {{{1, 1}, 0.5}}}).verdict;
  EXPECT_THAT(verdict.unfit, IsEmpty());
  EXPECT_THAT(verdict.doubts, ElementsAre(HasSubstr("the link of GPU 1 reached only")));
}

TEST(Preflight, AGpuIsHeldOnlyAgainstItsOwnModel) {
  const auto older_on_node_0 = [](const auto& /*round*/, Measurement& measured) {
    if (measured.probe.test != preflight::Test::products || measured.probe.devices.front().node != 0) return;
    measured.reading.model = "older";
    measured.reading.rate /= 3;
  };
  EXPECT_THAT(examine({.adjust = older_on_node_0}).verdict.unfit, IsEmpty());
}

TEST(Preflight, RailsThatShareAnAdapterUnfairlyBlameNobody) {
  for (std::uint64_t seed = 0; seed < 100; ++seed) {
    std::mt19937_64 random(seed);
    const auto contend = [&](const std::vector<Probe>& round, Measurement& measured) {
      const auto is_beside = [&](const Probe& other) {
        return other.devices[0].node == measured.probe.devices[0].node;
      };
      const bool is_shared =
          measured.probe.test == preflight::Test::gpu_link && std::ranges::count_if(round, is_beside) > 1;
      if (is_shared) measured.reading.rate /= static_cast<double>(1 + random() % 4);
    };
    ASSERT_THAT(examine({.nodes = 8, .gpus = 8, .seed = seed, .adjust = contend}).verdict.unfit, IsEmpty());
  }
}

TEST(Preflight, TcpThatOnlyTheProcessorsHoldBackIsFastEnough) {
  const auto unfit_at = [](double rate) {
    return examine({.gpus = 0, .link_shares = {{{2, cpu}, 0.4}}, .link_rate = rate}).verdict.unfit;
  };
  EXPECT_THAT(unfit_at(4e9), IsEmpty());
  EXPECT_THAT(unfit_at(1e9), ElementsAre(Pair(2, HasSubstr("the network link reached only"))));
}

TEST(Preflight, TheWaitForAProcessorIsNotHeldAgainstALink) {
  const auto verdict_with = [](double share_without_cpu) {
    const auto wait = [&](const std::vector<Probe>& /*round*/, Measurement& measured) {
      measured.reading.share_without_cpu = share_without_cpu;
    };
    return examine({.gpus = 0, .link_shares = {{{2, cpu}, 0.4}}, .link_rate = 1e9, .adjust = wait}).verdict;
  };
  EXPECT_THAT(verdict_with(0.2).unfit, ElementsAre(Key(2)));
  for (const double share : {0.6, 1.1}) {
    EXPECT_THAT(verdict_with(share).unfit, IsEmpty());
    EXPECT_THAT(verdict_with(share).doubts, IsEmpty());
  }
}

TEST(Preflight, TheTablesHaveARowForEachNodeAndPair) {
  const Json figures = examine({.nodes = 2, .device_shares = {{{1, 1}, 0.5}}, .noise = 0}).figures;
  EXPECT_EQ(table(device_table(figures)),
            "NODE  HOST    MODEL  GPU 0        GPU 1\n"
            "0     host-0  -      500 TFLOP/s  500 TFLOP/s\n"
            "1     host-1  -      500 TFLOP/s  250 TFLOP/s SLOW\n");
  EXPECT_EQ(table(link_table(figures)),
            "LINK           ALL GPUS  GPU 0     GPU 1\n"
            "within node 0  200 MB/s  -         -\n"
            "within node 1  200 MB/s  -         -\n"
            "nodes 0 and 1  -         200 MB/s  200 MB/s\n");
}

TEST(ExactProduct, EveryFlippedBitThatChangesAValueIsFound) {
  constexpr std::size_t side = 24;
  const ExactProduct product(side);
  std::vector<float> result(side * side);
  for (std::size_t at = 0; at < side * side * side; ++at) {
    const std::size_t inner = at / (side * side);
    result[at % (side * side)] += product.a()[inner * side + at / side % side] * product.b()[inner * side + at % side];
  }
  ASSERT_EQ(product.count_wrong_rows(result), 0);
  for (float& value : result) {
    const float right = value;
    for (unsigned bit = 0; bit < 32; ++bit) {
      value = std::bit_cast<float>(std::bit_cast<std::uint32_t>(right) ^ 1U << bit);
      ASSERT_EQ(product.count_wrong_rows(result), value == right ? 0 : 1) << right << ", bit " << bit;
    }
    value = right;
  }
  std::swap(result[0], result[1]);
  EXPECT_EQ(product.count_wrong_rows(result), 1);
}

// The protocol

using ReadingOf = decltype(simulation::Scenario::reading_of);

std::optional<Reading> healthy(int /*node*/, const Task& /*task*/, Time /*now*/) { return Reading{.rate = 1}; }

ReadingOf wrong_on(int bad, Time from = {}) {
  return [=](int node, const Task& task, Time now) -> std::optional<Reading> {
    const bool is_wrong = node == bad && task.test == Test::products && now >= from;
    return Reading{.fault = is_wrong ? Fault::wrong_result : Fault::none, .rate = 1};
  };
}

simulation::Scenario with_preflight(int nodes, int spares, ReadingOf reading_of) {
  return {.trainers = nodes,
          .policy = {.nodes = nodes, .recovery = {.spares = spares}, .preflight = {.is_on = true}},
          .reading_of = std::move(reading_of),
          .gpus = 2};
}

const simulation::Life& life_of(const std::vector<simulation::Life>& lives, int node) {
  return *std::ranges::find(lives, Replica{Role::trainer, node}, &simulation::Life::replica);
}

Outcome end_of(const std::vector<simulation::Life>& lives) {
  return life_of(lives, 0).outcome.value_or(Outcome::of(Outcome::Kind::hang, -1, "the leader never exited"));
}

TEST(PreflightProtocol, ABadNodeNeverTrainsAndNoAttemptIsSpentOnIt) {
  for (int bad = 0; bad < 4; ++bad) {
    const auto lives = simulation::run(with_preflight(4, 1, wrong_on(bad)));
    EXPECT_EQ(end_of(lives).text(), "success");
    EXPECT_THAT(end_of(lives).unfit_hosts, ElementsAre(cat("host-", bad)));
    EXPECT_THAT(life_of(lives, bad).rounds, IsEmpty());
    EXPECT_THAT(life_of(lives, (bad + 1) % 4).rounds, ElementsAre(Round{0, 0}));
  }
}

TEST(PreflightProtocol, WithoutASpareTheJobEndsBeforeItsWorkersStart) {
  const auto lives = simulation::run(with_preflight(3, 0, wrong_on(1)));
  EXPECT_THAT(end_of(lives).summary, HasSubstr("trainer 1 on host-1 failed the preflight: GPU 0 gave a wrong result"));
  EXPECT_THAT(life_of(lives, 0).rounds, IsEmpty());
}

TEST(PreflightProtocol, AHangOutlastsTheJoinTimeoutAndIsStillNamed) {
  auto scenario = with_preflight(4, 1, [](int node, const Task& task, Time now) {
    return node == 2 && task.test == preflight::Test::gpu_link ? std::nullopt : healthy(node, task, now);
  });
  scenario.policy.join_timeout = 10s;
  const Outcome end = end_of(simulation::run(scenario));
  EXPECT_EQ(end.text(), "success");
  EXPECT_THAT(end.unfit_hosts, ElementsAre("host-2"));
}

TEST(PreflightProtocol, ItRunsAgainAfterAFailureButNotBetweenStages) {
  bool has_failed = false;
  auto scenario = with_preflight(4, 1, [&](int node, const Task& task, Time now) {
    return has_failed ? wrong_on(1)(node, task, now) : healthy(node, task, now);
  });
  const int probes_of_one = life_of(simulation::run(scenario), 0).probes;
  scenario.stages = 3;
  EXPECT_EQ(life_of(simulation::run(scenario), 0).probes, probes_of_one);

  scenario.policy.max_restarts = 1;
  scenario.result_of = [&](int /*node*/, const Roster& roster) {
    has_failed = true;
    return roster.round.attempt == 0 ? Outcome::of(Outcome::Kind::worker, 1, "the loss is NaN") : Outcome{};
  };
  const Outcome end = end_of(simulation::run(scenario));
  EXPECT_EQ(end.text(), "success");
  EXPECT_THAT(end.unfit_hosts, ElementsAre("host-1"));
}

TEST(PreflightProtocol, ASpareThatGoesBadWhileItIdlesIsFoundAndTheMembersAreLeftAlone) {
  auto scenario = with_preflight(3, 1, wrong_on(2, /*from=*/15min));
  scenario.result_of = [](int /*node*/, const Roster& /*roster*/) { return std::nullopt; };
  scenario.policy.recovery.time_limit = 14min;
  const auto before = simulation::run(scenario);
  scenario.policy.recovery.time_limit = 25min;
  const auto after = simulation::run(scenario);
  EXPECT_THAT(end_of(before).unfit_hosts, IsEmpty());
  EXPECT_THAT(end_of(after).unfit_hosts, ElementsAre("host-2"));
  EXPECT_EQ(life_of(after, 1).probes, life_of(before, 1).probes);
}

TEST(PreflightProtocol, NodesThatAreLostOrCutOffMeanwhileGetNobodyBlamed) {
  for (std::uint64_t seed = 0; seed < 1500; ++seed) {
    auto scenario = with_preflight(5, static_cast<int>(seed % 3), healthy);
    scenario.seed = seed;
    scenario.faults = static_cast<int>(seed / 3 % 3);
    scenario.outages = static_cast<int>(seed / 9 % 3);
    scenario.policy.replicas_return = seed / 27 % 2 == 0;
    scenario.policy.preflight.timeout = 10s;
    for (const simulation::Life& life : simulation::run(scenario)) {
      ASSERT_TRUE(life.harmed || life.outcome) << "seed " << seed;
      ASSERT_THAT(life.outcome.value_or(Outcome{}).unfit_hosts, IsEmpty()) << "seed " << seed;
    }
  }
}

}  // namespace
}  // namespace muster::preflight
