#include "frameworks/launchers.hpp"
#include "generators.hpp"
#include "rehearsal/job_file.hpp"
#include "rehearsal/search.hpp"
#include "support.hpp"

namespace muster {
namespace {

Json any_json(int depth) {
  const int kind = any_between(0, depth == 0 ? 2 : 4);
  if (kind == 0) return any_text_of("a1 :#-'\"\\{[*&\n");
  if (kind < 3) return kind == 1 ? Json(any_between(-9, 9)) : Json(any_between(0, 1) == 1);
  Json json = kind == 3 ? Json::array() : Json::object();
  for (int left = any_between(0, 3); left > 0; --left) json.push(any_json(depth - 1), kind == 3 ? "" : cat('k', left));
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

// A plugin that throws, or answers nonsense, would lose the list of problems.
RC_GTEST_PROP(JobFiles, DamagedOnesAreCheckedOrRefusedWithALine, ()) {
  static const Platforms platforms({});
  const std::vector<fs::path> samples(fs::directory_iterator(MUSTER_TEST_DATA "/jobs"), {});
  const ScratchFolder folder("/dev/shm");
  write_file(folder.path() / "job", damaged(read_file(*rc::gen::elementOf(samples)).value_or("")));
  const std::string error =
      error_of([&] { std::ignore = JobSource(platforms, folder.path() / "job", "").check(frameworks::find_launcher); });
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
    EXPECT_TRUE(name == "normal" ? std::fmod(values[7], 2) == 0 : values.front() >= 1 && values.back() <= 101) << name;
  }
}

}  // namespace
}  // namespace muster
