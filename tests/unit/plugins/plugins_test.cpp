#include "generators.hpp"
#include "muster/kit/document.hpp"
#include "muster/kit/emulation.hpp"
#include "rehearsal/cluster.hpp"
#include "slurm/node_lists.hpp"
#include "support.hpp"
#include "topology/document.hpp"

namespace muster {
namespace {

const Platforms& platforms() {
  static const Platforms loaded({});
  return loaded;
}

// A job of any shape that the chosen platform can start.
ClusterRequest any_request() {
  ClusterRequest request;
  request.platform = *rc::gen::element<std::string>("vertex", "aiplatform", "azureml", "local", "sagemaker", "slurm",
                                                    "kubeflow", "kubernetes", "skypilot");
  request.isolated = *rc::gen::arbitrary<bool>();
  kit::JobFile& job = request.job;
  job.nodes = any_between(1, 5);
  job.groups = {{.replicas = 100, .command = {"true"}}};

  if (request.platform == "vertex" || request.platform == "aiplatform") {
    job.ps = any_between(0, 3);
    job.evaluators = any_between(0, 2);
  } else if (request.platform == "azureml") {
    job.distribution = *rc::gen::element<std::string>("mpi", "pytorch", "tensorflow");
    job.replicas_per_node = any_between(1, 3);
    if (job.distribution == "tensorflow") job.ps = any_between(0, 3);
  } else if (request.platform == "local") {
    job.distribution = *rc::gen::element<std::string>("mpi", "pytorch", "tensorflow");
    if (job.distribution == "tensorflow") {
      job.ps = any_between(0, 3);
      job.evaluators = any_between(0, 2);
    } else {
      job.replicas_per_node = any_between(1, 3);
    }
  } else if (request.platform == "slurm") {
    job.replicas_per_node = any_between(1, 3);
  } else if (request.platform == "kubeflow") {
    job.distribution = *rc::gen::element<std::string>("trainer", "pytorchjob");
  }
  return request;
}

RC_GTEST_PROP(Plugins, DescribeWhatTheyEmulate, ()) {
  const ClusterRequest request = any_request();
  const int per_node = request.job.replicas_per_node;
  const Counts counts{request.job.nodes * per_node, request.job.ps, request.job.evaluators};
  const Cluster cluster = build_cluster(platforms(), request, {});
  const Topology first = platforms().describe(cluster.containers.front().command.env, {}, {});

  const std::vector<Replica> replicas =
      kit::JobShape{request.job.nodes, per_node, counts.ps, counts.evaluator}.replicas();
  RC_ASSERT(cluster.containers.size() == replicas.size());
  for (std::size_t at = 0; at < replicas.size(); ++at) {
    const auto [role, index] = replicas[at];
    const Topology topology = platforms().describe(cluster.containers[at].command.env, {}, {});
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

// The worst answer to a damaged variable is a job of one, because every replica would then train alone and succeed.
RC_GTEST_PROP(Plugins, RefuseDamagedClustersOrKeepTheirSize, ()) {
  ClusterRequest request = any_request();
  request.job.nodes += 2;
  RC_PRE(request.platform != "sagemaker");  // Its cluster is in a file.
  Environment env = build_cluster(platforms(), request, {}).containers.at(1).command.env;

  const Topology intact = platforms().describe(env, {}, {});
  RC_ASSERT(intact.platform == request.platform);
  RC_ASSERT(intact.replica.name() == "trainer 1");
  RC_ASSERT(intact.counts.trainer == request.job.nodes * request.job.replicas_per_node);

  const int victim = any_between(0, static_cast<int>(env.size()) - 1);
  std::string& value = std::next(env.begin(), victim)->second;
  value = damaged(value);
  RC_PRE(!trim(value).empty());
  Topology topology;
  const std::string error = error_of([&] { topology = platforms().describe(env, {}, {}); });
  if (error.empty()) RC_ASSERT(topology.counts.trainer > 1);
}

RC_GTEST_PROP(Plugins, LeaveOrdinaryArgumentsAlone, ()) {
  Strings args(any_between(0, 5));
  for (std::string& arg : args) arg = any_text_of("a1 -=$'\"\\{}:]\xff");
  const Cluster cluster = build_cluster(platforms(), any_request(), {});
  RC_ASSERT(platforms().describe(cluster.containers.front().command.env, {}, args).args == args);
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

TEST(SlurmLists, FollowTheGrammar) {
  for (const auto& [list, hosts] : StringMap{{"ant,bee", "ant bee"},
                                             {"gpu-a-[08-10]", "gpu-a-08 gpu-a-09 gpu-a-10"},
                                             {"n[9-11]", "n9 n10 n11"},
                                             {"head,n[01,03]x \ttail\n", "head n01x n03x tail"},
                                             {"n[2,1-2]", "n2 n1 n2"},
                                             {"r[0-1]b[1-2]", "r0b1 r0b2 r1b1 r1b2"}}) {
    EXPECT_EQ(join(slurm::expand_hosts("LIST", list), " "), hosts);
  }
  for (const char* list : {"n[3-1]", "n[1", "n[a-c]", "n1]", "n[]", "n[1-]", "n[-1]", "n[[1]]", ",", "n[0-99999999999]",
                           "[0-999][0-999][0-999]"})
    EXPECT_THAT(error_of([&] { slurm::expand_hosts("LIST", list); }), testing::StartsWith("LIST is ")) << list;
  EXPECT_EQ(slurm::expand_counts("COUNTS", "4(x2),1"), (std::vector{4, 4, 1}));
  for (const char* list : {"4(x0)", "4(2)", "0", "1(x65536),1"})
    EXPECT_THAT(error_of([&] { slurm::expand_counts("COUNTS", list); }), testing::HasSubstr("COUNTS"));
}

// A piece of a host list, together with what it stands for.
struct HostPattern {
  std::string text;
  Strings names;
};

std::string with_width(int number, std::size_t width) {
  std::string digits = cat(number);
  while (digits.size() < width) digits.insert(0, "0");
  return digits;
}

// Such as [7,08-10].
HostPattern any_bracket() {
  HostPattern bracket;
  Strings ranges;
  const int range_count = any_between(1, 3);
  for (int range = 0; range < range_count; ++range) {
    const auto width = static_cast<std::size_t>(any_between(1, 3));
    const int first = any_between(0, 101);
    const int last = first + any_between(0, 3);
    std::string text = with_width(first, width);
    if (last > first) text += "-" + with_width(last, width);
    ranges.push_back(text);
    for (int number = first; number <= last; ++number) bracket.names.push_back(with_width(number, width));
  }
  bracket.text = cat('[', join(ranges, ","), ']');
  return bracket;
}

// Such as head, or gpu-[1-2]b[7,08-10].invalid.
HostPattern any_host_pattern() {
  const std::string prefix = *rc::gen::element<std::string>("n", "gpu-", "head", "rack0-a");
  HostPattern pattern{prefix, {prefix}};
  const int bracket_count = any_between(0, 2);
  for (int count = 0; count < bracket_count; ++count) {
    const HostPattern bracket = any_bracket();
    const std::string suffix = *rc::gen::element<std::string>("", "b", ".invalid");
    Strings longer_names;
    for (const std::string& name : pattern.names) {
      for (const std::string& number : bracket.names) longer_names.push_back(cat(name, number, suffix));
    }
    pattern.text += bracket.text + suffix;
    pattern.names = longer_names;
  }
  return pattern;
}

HostPattern any_host_list() {
  HostPattern list = any_host_pattern();
  const int more_patterns = any_between(0, 2);
  for (int count = 0; count < more_patterns; ++count) {
    const std::string separator = *rc::gen::element<std::string>(",", " ", "\t", "\n", ", ");
    const HostPattern pattern = any_host_pattern();
    list.text += separator + pattern.text;
    list.names.insert(list.names.end(), pattern.names.begin(), pattern.names.end());
  }
  return list;
}

RC_GTEST_PROP(SlurmLists, AreRefusedOrGivePlainNames, ()) {
  const HostPattern list = any_host_list();
  RC_ASSERT(slurm::expand_hosts("LIST", list.text) == list.names);

  const std::string damaged_list = damaged(list.text);
  Strings hosts;
  const std::string error = error_of([&] { hosts = slurm::expand_hosts("LIST", damaged_list); });
  if (!error.empty()) RC_ASSERT(error.starts_with("LIST is "));
  for (const std::string& host : hosts) {
    RC_ASSERT(!host.empty());
    RC_ASSERT(host.find_first_of("[], ") == std::string::npos);
  }
}

TEST(PluginAbi, KeepsItsLayout) {
  using Offsets = std::vector<std::size_t>;
  EXPECT_EQ(
      (Offsets{offsetof(muster_plugin, struct_size), offsetof(muster_plugin, name), offsetof(muster_plugin, summary),
               offsetof(muster_plugin, score), offsetof(muster_plugin, describe), offsetof(muster_plugin, emulate),
               offsetof(muster_plugin, read_job)}),
      (Offsets{0, 8, 16, 24, 32, 40, 48}));
  EXPECT_EQ(
      (Offsets{offsetof(muster_host, struct_size), offsetof(muster_host, self), offsetof(muster_host, get_env),
               offsetof(muster_host, env_name), offsetof(muster_host, read_file), offsetof(muster_host, get),
               offsetof(muster_host, set), offsetof(muster_host, walk_json), offsetof(muster_host, report_error)}),
      (Offsets{0, 8, 16, 24, 32, 40, 48, 56, 64}));
}

// Plugins that were built for ABI 1 have these in their code.
TEST(PluginAbi, KeepsEachFieldInItsPlace) {
  const std::vector<std::size_t> in_host = {offsetof(muster_host, self),      offsetof(muster_host, get_env),
                                            offsetof(muster_host, env_name),  offsetof(muster_host, read_file),
                                            offsetof(muster_host, get),       offsetof(muster_host, set),
                                            offsetof(muster_host, walk_json), offsetof(muster_host, report_error)};
  const std::vector<std::size_t> in_plugin = {offsetof(muster_plugin, name),    offsetof(muster_plugin, summary),
                                              offsetof(muster_plugin, score),   offsetof(muster_plugin, describe),
                                              offsetof(muster_plugin, emulate), offsetof(muster_plugin, read_job)};
  EXPECT_THAT(in_host, testing::ElementsAre(8, 16, 24, 32, 40, 48, 56, 64));
  EXPECT_THAT(in_plugin, testing::ElementsAre(8, 16, 24, 32, 40, 48));
}

TEST(PluginAbi, TwoOfItsVariablesAreFieldsOfTheTopology) {
  const StringMap document = {
      {"variables/LOCAL_RANK", "3"}, {"variables/MUSTER_FALLBACK_LEADER", "b.invalid"}, {"variables/MINE", "1"}};
  const Topology topology = read_topology("", kit::to_document(read_topology("", document)));
  EXPECT_EQ(topology.device, 3);
  EXPECT_EQ(topology.fallback_leader_host, "b.invalid");
  EXPECT_EQ(topology.variables, (StringMap{{"MINE", "1"}}));
}

}  // namespace
}  // namespace muster
