#include "base/parse_json.hpp"
#include "cli/job_command.hpp"
#include "generators.hpp"
#include "rehearsal/check.hpp"
#include "rehearsal/search.hpp"
#include "support.hpp"
#include "yaml/scalars.hpp"

namespace muster {
namespace {

Json any_json(int depth) {
  using Kind = Json::Kind;
  std::vector<Kind> kinds = {Kind::string, Kind::number, Kind::boolean};
  if (depth > 0) kinds.insert(kinds.end(), {Kind::array, Kind::object});
  const Kind kind = kinds.at(any_between(0, static_cast<int>(kinds.size()) - 1));
  if (kind == Kind::string) return any_text_of("a1 :#-'\"\\{[*&\n");
  if (kind == Kind::number) return any_between(-9, 9);
  if (kind == Kind::boolean) return any_between(0, 1) == 1;

  Json json(kind, "");
  const int size = any_between(0, 3);
  for (int index = 0; index < size; ++index) {
    const std::string key = json.is_object() ? cat('k', index) : "";
    json.push(any_json(depth - 1), key);
  }
  return json;
}

RC_GTEST_PROP(Yaml, ReadsAnyJson, ()) {
  const Json json = any_json(4);
  RC_ASSERT(parse_yaml("f", json.dump(any_between(0, 2))).value.dump() == json.dump());
}

TEST(Yaml, MergesAndKnowsItsLines) {
  const Yaml yaml = parse_yaml("f", "a: &x {p: 1, q: no}\nb:\n  <<: *x\n  p: [010, '2', 1e-5, ~]\n");
  EXPECT_EQ(yaml.value["b"].dump(), R"({"p":["010","2",1e-5,null],"q":"no"})");
  EXPECT_EQ(yaml.line_of("b.p[1]"), 4);
  EXPECT_EQ(yaml.line_of("b.q"), 1);
  EXPECT_EQ(yaml.line_of("b.absent.too"), 2);
}

TEST(Yaml, AlsoGivesTheReadingOfVersion1Point1) {
  const Yaml yaml = parse_yaml(
      "f", "[no, On, 'no', nO, 010, 08, 1_000, 0x10, 0b11, 1:30, +5, -.5, .5, 1., 2.5e+20, 2024-01-01, .inf]");
  EXPECT_EQ(
      yaml.value_in_1_1.dump(),
      R"([false,true,"no","nO",8,"08",1000,16,3,90,5,"-.5",0.5,1.0,2.5e+20,{"!!timestamp":"2024-01-01"},{"!!float":".inf"}])");
}

RC_GTEST_PROP(Yaml, AnyScalarIsValidJsonInBothVersions, ()) {
  const std::string text = any_text_of("0179_.:+-exb");
  for (const Json& scalar : {yaml_1_1_scalar(text), yaml_1_2_scalar(text)})
    RC_ASSERT(parse_json(scalar.dump()).kind() == scalar.kind());
}

TEST(Yaml, JsonHasItsLinesAndItsSurrogates) {
  const Yaml yaml = parse_yaml("f", "\xEF\xBB\xBF{\n\t\"a\":\n [1,\n  \"\\ud83d\\ude80\"],\n \"b\": {}}");
  EXPECT_EQ(yaml.value["a"].items().at(1).text(), "🚀");
  EXPECT_EQ((std::vector{yaml.line_of("a"), yaml.line_of("a[1]"), yaml.line_of("b")}), (std::vector{2, 4, 5}));
}

// A valid job file of any platform, with one replica on each of `nodes` nodes.
std::pair<std::string, std::string> any_platform_and_job(int nodes) {
  const StringMap jobs = {{"azureml", cat("type: command\n"
                                          "command: python train.py\n"
                                          "environment: azureml:trainer:1\n"
                                          "distribution: {type: pytorch}\n"
                                          "resources: {instance_count: ",
                                          nodes, "}\n")},
                          {"aiplatform", cat("trainingInput:\n"
                                             "  scaleTier: CUSTOM\n"
                                             "  masterType: standard\n"
                                             "  workerType: standard\n"
                                             "  workerCount: ",
                                             nodes - 1, "\n")},
                          {"vertex", cat("workerPoolSpecs:\n"
                                         "  - &primary\n"
                                         "    machineSpec: {machineType: n1-standard-4}\n"
                                         "    containerSpec: {imageUri: registry.invalid/trainer}\n"
                                         "  - <<: *primary\n"
                                         "    replicaCount: ",
                                         nodes - 1, "\n")}};
  const std::string platform = *rc::gen::element<std::string>("azureml", "aiplatform", "vertex");
  return {platform, jobs.at(platform)};
}

// A plugin that throws, or answers nonsense, would lose the list of problems.
RC_GTEST_PROP(JobFiles, DamagedOnesAreCheckedOrRefusedWithALine, ()) {
  static const Platforms platforms({});
  const ScratchFolder folder("/dev/shm");

  const int nodes = any_between(2, 50);
  const auto [platform, valid_job] = any_platform_and_job(nodes);
  write_file(folder.path() / "valid", valid_job);
  const JobSource valid(platforms, folder.path() / "valid", "");
  RC_ASSERT(valid.platform() == platform);
  RC_ASSERT(check_job(valid, cli::read_job_command).errors() == 0);
  RC_ASSERT(valid.read({}).job.nodes == nodes);

  std::vector<fs::path> samples(fs::directory_iterator(MUSTER_TEST_DATA "/jobs"), {});
  std::ranges::copy(entries_like(MUSTER_TEST_DATA "/azure", "*.yml"), std::back_inserter(samples));
  fs::copy(MUSTER_TEST_DATA "/azure/component.yml", folder.path());
  const fs::path sample = *rc::gen::elementOf(samples);
  write_file(folder.path() / "job", damaged(read_file(sample).value_or("")));
  const std::string error = error_of(
      [&] { std::ignore = check_job(JobSource(platforms, folder.path() / "job", ""), cli::read_job_command); });
  RC_ASSERT(error.empty() || contains(error, "/job:"));
}

TEST(Search, AGridHasEachCombinationOnce) {
  kit::Tuning tuning{.algorithm = "grid",
                     .max_trials = 100,
                     .parameters = {{"a", "choice", {"x", "y"}}, {"b", "uniform", {}, 2, 4, 1}}};
  Strings trials;
  for (StringMap& values : choose_trials(tuning)) trials.push_back(values["a"] + values["b"]);
  EXPECT_EQ(trials, (Strings{"x2", "x3", "x4", "y2", "y3", "y4"}));
  tuning.algorithm = "random";
  EXPECT_EQ(choose_trials(tuning).size(), 6U);
}

TEST(Search, RandomValuesFollowTheirDistributions) {
  const kit::Tuning tuning{.algorithm = "random",
                           .max_trials = 2001,
                           .parameters = {{"uniform", "uniform", {}, 1, 101},
                                          {"log", "log_uniform", {}, 1, 100},
                                          {"reverse", "reverse_log_uniform", {}, 1, 100},
                                          {"normal", "normal", {}, 30, 10, 2}}};
  const std::vector<StringMap> trials = choose_trials(tuning);
  EXPECT_EQ(trials, choose_trials(tuning));
  for (const auto& [name, median] :
       std::map<std::string, double>{{"uniform", 51}, {"log", 10}, {"reverse", 91}, {"normal", 30}}) {
    std::vector<double> values;
    for (const StringMap& trial : trials) values.push_back(parse_number(trial.at(name)).value_or(NAN));
    std::ranges::sort(values);
    EXPECT_NEAR(values[1000], median, 3) << name;
    if (name == "normal") {
      EXPECT_EQ(std::fmod(values[7], 2), 0) << "it is no multiple of its step";
    } else {
      EXPECT_GE(values.front(), 1) << name;
      EXPECT_LE(values.back(), 101) << name;
    }
  }
}

}  // namespace
}  // namespace muster
