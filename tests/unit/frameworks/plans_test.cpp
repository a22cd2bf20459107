#include "frameworks/catalog.hpp"
#include "support.hpp"

namespace muster::frameworks {
namespace {

// The plan of `replica` in a job of trainers 0 and 2, with two workers each, and one parameter server where it is used.
Plan plan_for(const Framework& framework, Replica replica, const Strings& command = {"python", "train.py"}) {
  std::vector<Offer> offers = {{.replica = {Role::trainer, 0}, .node = 0, .workers = 2, .address = "a.invalid"},
                               {.replica = {Role::trainer, 2}, .node = 2, .workers = 2, .address = "c.invalid"}};
  if (framework.uses_servers) offers.push_back({.replica = {Role::ps, 0}, .address = "p.invalid"});
  for (Offer& offer : offers) {
    while (offer.ports.size() < framework.ports.size() + offer.workers)
      offer.ports.push_back(5000 + std::ssize(offer.ports));
  }
  const Topology topology{.replica = replica};
  const Roster roster = make_roster(offers);
  const Environment inherited;
  const ProgramKnowledge programs = program_knowledge(framework);
  const CommandFacts facts = programs.read_command(command, "");
  const Stage stage{.command = command, .facts = facts, .is_per_node = facts.launcher.has_value()};
  return make_plan({.framework = framework,
                    .programs = programs,
                    .topology = topology,
                    .roster = roster,
                    .inherited = inherited,
                    .stage = stage});
}

class EveryFramework : public testing::TestWithParam<std::string> {};

TEST_P(EveryFramework, TakesRanksFromTheRosterAndNotFromIdentities) {
  const Plan plan = plan_for(named(GetParam()), {Role::trainer, 2});
  const Environment& env = plan.launches.at(0).env;
  EXPECT_EQ((Strings{env.at("RANK"), env.at("WORLD_SIZE"), env.at("NODE_RANK")}), (Strings{"2", "4", "1"}));
  EXPECT_EQ(cat(env.at("MASTER_ADDR"), ':', env.at("MASTER_PORT")), "a.invalid:5000");
}

TEST_P(EveryFramework, RunsTheCommandOnceOnAnEvaluator) {
  const Plan plan = plan_for(named(GetParam()), {Role::evaluator, 0});
  ASSERT_EQ(plan.launches.size(), 1U);
  EXPECT_FALSE(plan.launches[0].env.contains("RANK"));
}

TEST_P(EveryFramework, StartsSomethingOnAServerOnlyIfItUsesThem) {
  const Framework framework = named(GetParam());
  EXPECT_EQ(plan_for(framework, {Role::ps, 0}).launches.size(), framework.uses_servers ? 1U : 0U);
}

TEST_P(EveryFramework, KnowsTheOthersErrors) {
  EXPECT_NE(recognise_error("Could not start gRPC server", program_knowledge(named(GetParam())).errors), nullptr);
  EXPECT_EQ(recognise_error("Could not start gRPC server", {}), nullptr);
}

INSTANTIATE_TEST_SUITE_P(Frameworks, EveryFramework, testing::ValuesIn(names()),
                         [](const auto& test) { return test.param; });

TEST(Dask, TheDriverWaitsForEveryWorkerOnAPortOfItsOwn) {
  const Plan plan = plan_for(named("dask"), {Role::trainer, 0});
  EXPECT_EQ(plan.launches.back().env.at("DASK_SCHEDULER_ADDRESS"), "tcp://a.invalid:5001");
  EXPECT_EQ(plan.probe.value().server.text(), "a.invalid:5002");
  EXPECT_EQ(plan.probe.value().count, 4);
}

TEST(Ray, TheDriverStartsAfterAProbeAndNothingIsReported) {
  const Plan plan = plan_for(named("ray"), {Role::trainer, 0});
  ASSERT_EQ(plan.launches.size(), 3U);
  EXPECT_THAT(plan.launches[0].argv, testing::IsSupersetOf({"head", "--port=5001", "--disable-usage-stats"}));
  EXPECT_EQ(plan.launches[1].kind, Launch::Kind::probe);
  EXPECT_EQ(plan.launches[1].argv.back(), "2");
  EXPECT_EQ(plan.launches[2].env.at("RAY_ADDRESS"), "a.invalid:5001");
  EXPECT_THAT(plan_for(named("ray"), {Role::trainer, 2}).launches.at(0).argv,
              testing::Contains("--address=a.invalid:5001"));
}

TEST(Launchers, OnlyOneThatSpansNodesMayRunOnSeveral) {
  const Plan plan = plan_for(named("torch"), {Role::trainer, 2}, {"torchrun", "train.py"});
  ASSERT_EQ(plan.launches.size(), 1U);
  EXPECT_EQ(plan.launches[0].env.at("PET_NODE_RANK"), "1");
  EXPECT_THAT(error_of([] { plan_for(named("torch"), {Role::trainer, 0}, {"mpirun", "./solver"}); }),
              testing::HasSubstr("use --framework mpi"));
}

}  // namespace
}  // namespace muster::frameworks
