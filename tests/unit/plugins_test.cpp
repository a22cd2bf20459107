#include "emulator/cluster.hpp"
#include "generators.hpp"
#include "support.hpp"

namespace muster {
namespace {

const Platforms& platforms() {
  static const Platforms loaded({});
  return loaded;
}

ClusterRequest any_request() {
  ClusterRequest request{.platform = *rc::gen::element<std::string>("vertex", "aiplatform", "azureml", "local"),
                         .isolated = *rc::gen::arbitrary<bool>()};
  kit::JobFile& job = request.job = {.nodes = any_between(1, 5), .groups = {{.replicas = 100, .command = {"true"}}}};
  if (request.platform == "azureml" || request.platform == "local")
    job.distribution = *rc::gen::element<std::string>("mpi", "pytorch", "tensorflow");
  const bool has_roles = job.distribution.empty() || job.distribution == "tensorflow";
  if (has_roles) job.ps = any_between(0, 3);
  if (has_roles && request.platform != "azureml") job.evaluators = any_between(0, 2);
  if (!has_roles || request.platform == "azureml") job.replicas_per_node = any_between(1, 3);
  return request;
}

RC_GTEST_PROP(Plugins, DescribeWhatTheyEmulate, ()) {
  const ClusterRequest request = any_request();
  const int per_node = request.job.replicas_per_node;
  const Counts counts{request.job.nodes * per_node, request.job.ps, request.job.evaluators};
  const Cluster cluster = build_cluster(platforms(), request, {});
  const Topology first = platforms().describe(cluster.containers.front().command.env, {}, {});

  auto container = cluster.containers.begin();
  RC_ASSERT(std::ssize(cluster.containers) == counts.trainer + counts.ps + counts.evaluator);
  for (const Role role : {Role::trainer, Role::ps, Role::evaluator}) {
    for (int index = 0; index < counts.of(role); ++index, ++container) {
      const Topology topology = platforms().describe(container->command.env, {}, {});
      const NodePlace place{index / per_node, request.job.nodes, index % per_node, per_node};
      RC_ASSERT(topology.platform == request.platform);
      RC_ASSERT(topology.replica.name() == (Replica{role, index}.name()));
      RC_ASSERT(topology.counts.trainer == counts.trainer && topology.counts.ps == counts.ps);
      RC_ASSERT(topology.node == (role == Role::trainer ? std::optional(place) : std::nullopt));
      RC_ASSERT(topology.leader == first.leader && topology.job_id == first.job_id);
      RC_ASSERT(cluster.containers.size() == 1 || request.isolated ||
                is_loopback(topology.leader.value_or(Endpoint{}).host));
    }
  }
}

RC_GTEST_PROP(Plugins, RefuseDamagedClustersOrKeepTheirSize, ()) {
  ClusterRequest request = any_request();
  request.job.nodes += 2;
  Environment env = build_cluster(platforms(), request, {}).containers.at(1).command.env;
  std::string& value = std::next(env.begin(), any_between(0, static_cast<int>(env.size()) - 1))->second;
  value = damaged(value);
  RC_PRE(!trim(value).empty());
  Topology topology;
  if (error_of([&] { topology = platforms().describe(env, {}, {}); }).empty()) RC_ASSERT(topology.counts.trainer > 1);
}

RC_GTEST_PROP(Plugins, LeaveOrdinaryArgumentsAlone, ()) {
  Strings args(any_between(0, 5));
  for (std::string& arg : args) arg = any_text_of("a1 -=$'\"\\{}:]\xff");
  const Environment env = build_cluster(platforms(), any_request(), {}).containers.front().command.env;
  RC_ASSERT(platforms().describe(env, {}, args).args == args);
}

TEST(Plugins, AzureDecodesOnlyItsOwnEncoding) {
  const Environment env = {{"AZUREML_RUN_ID", "r"},
                           {"AZURE_ML_INPUT_data", "/in"},
                           {"AZURE_ML_OUTPUT_MODEL", "/out"},
                           {"AZUREML_SWEEP_lr", "0.1"},
                           {"AZUREML_RUN_TOKEN", "secret"}};
  const auto decoded = [&](const Strings& args) { return platforms().describe(env, {}, args).args; };
  EXPECT_EQ(decoded({"${{ inputs.data }}/x", "--o=${{outputs.model}}", "${{search_space.lr}}", "${AZUREML_SWEEP_lr}",
                     "DatasetOutputConfig:MODEL"}),
            (Strings{"/in/x", "--o=/out", "0.1", "0.1", "/out"}));
  EXPECT_EQ(decoded({"--layers=[[1,", "2],", "[3]]", "x"}), (Strings{"--layers=[[1, 2], [3]]", "x"}));
  for (const Strings& untouched :
       {Strings{"$AZUREML_RUN_TOKEN", "DatasetConsumptionConfig:AZUREML_RUN_TOKEN", "${{inputs.other}}"},
        Strings{"[", "-f", "x", "]"}, Strings{"[1,", "--next", "2]"}, Strings{"[1,", "2"}}) {
    EXPECT_EQ(decoded(untouched), untouched);
  }
  EXPECT_EQ(platforms().describe(env, {.raw_args = true}, {"[1,", "2]"}).args, (Strings{"[1,", "2]"}));
}

TEST(Plugins, EmulationForgetsTheShellsOwnPlatform) {
  const Environment shell = {
      {"AZUREML_RUN_ID", "r"}, {"RANK", "0"}, {"WORLD_SIZE", "1"}, {"TF_CONFIG", "{}"}, {"HOME", "/home/me"}};
  EXPECT_EQ(platforms().without_platform_variables(shell), (Environment{{"HOME", "/home/me"}}));
}

TEST(PluginAbi, KeepsItsLayout) {
  EXPECT_EQ(offsetof(muster_plugin, score), 24U);
  EXPECT_EQ(offsetof(muster_plugin, emulate), 40U);
  EXPECT_EQ(offsetof(muster_host, get_env), 16U);
  EXPECT_EQ(offsetof(muster_host, report_error), 64U);
}

}  // namespace
}  // namespace muster
