#include "cli/options.hpp"

#include "cli/commands.hpp"
#include "cli/option_check.hpp"
#include "generators.hpp"
#include "support.hpp"

namespace muster::cli {
namespace {

using testing::HasSubstr;

const Options declared = {
    {"batch-size", "N", ""}, {"label", "NAME", ""}, {"raw-args", "", ""}, {"grace", "TIME", "", true}};

Arguments parse(const Strings& words, Arguments::Words others = Arguments::Words::end_options) {
  return {declared, words, {}, others};
}

TEST(Options, AreReadAsPlatformsSpellThem) {
  const Arguments arguments(declared,
                            {"--batch-size=1", "--batch_size", "128.0", "--raw_args", "False", "--", "--grace"},
                            {{"MUSTER_OPT_GRACE", "1.5m"}, {"MUSTER_OPT_LABEL", "not read"}});
  EXPECT_EQ(arguments.integer("batch-size", 0, 1, 1000), 128);
  EXPECT_FALSE(arguments.flag("raw-args"));
  EXPECT_FALSE(arguments.has("label"));
  EXPECT_EQ(arguments.duration("grace", {}), 90s);
  EXPECT_EQ(arguments.rest(), Strings{"--grace"});
}

Strings options_at_fault(const std::string& line) {
  Strings options;
  for (const OptionMistake& mistake : check_options(run_command(), split(line, " "), {}).mistakes)
    options.push_back(mistake.option);
  std::ranges::sort(options);
  return options;
}

TEST(OptionCheck, FindsEveryMistakeAndNoneThatFollowsFromAnother) {
  EXPECT_EQ(options_at_fault("--grce 1s --progress ( --spares=x --stop-signal NO --stage ' --restart-on 0 a --no"),
            (Strings{"grce", "progress", "restart-on", "spares", "stage", "stop-signal"}));
  EXPECT_EQ(options_at_fault("--nodes x --node-rank 1 -- a"), Strings{"nodes"});
  EXPECT_EQ(options_at_fault("--node-rank 1 -- a"), Strings{"node-rank"});
  EXPECT_EQ(options_at_fault("--spares x --grace"), (Strings{"grace", "spares"}));
}

TEST(OptionCheck, TakesAVariableToBeRightUnlessItsOptionDoesNotExist) {
  EXPECT_EQ(options_at_fault("--nodes 2 --node-rank $I --leader $HOST --grace `x` --$MORE --grce $T -- a"),
            Strings{"grce"});
}

TEST(Options, OfTheCommandsThatRunAJobAllReadVariables) {
  for (const Subcommand& command : {run_command(), train_command(), bench_command()}) {
    for (const Option& option : command.options)
      EXPECT_TRUE(option.from_environment) << command.name << " --" << option.name;
  }
}

TEST(Options, AValueMayLookLikeAnything) {
  for (const char* value : {"", "-", "-1", "-h", "grace", "a=b", "True"}) {
    EXPECT_EQ(parse({"--label", value}).all("label"), Strings{value});
    EXPECT_EQ(parse({"--label", value, "x", "y"}).all("label"), Strings{value});
    EXPECT_EQ(parse({cat("--label=", value), "x"}).all("label"), Strings{value});
  }
  EXPECT_EQ(parse({"--label=--grace"}).text("label"), "--grace");
}

TEST(Options, AFlagLeavesTheCommandAlone) {
  for (const Strings& command : {Strings{"true"}, Strings{"false", "x"}}) {
    Strings words = {"--raw-args"};
    std::ranges::copy(command, std::back_inserter(words));
    EXPECT_TRUE(parse(words).flag("raw-args"));
    EXPECT_EQ(parse(words).rest(), command);
  }
}

RC_GTEST_PROP(Options, NeverTouchTheCommandsOwnWords, ()) {
  Strings command = {"python"};
  for (int left = any_between(0, 5); left > 0; --left)
    command.push_back(
        *rc::gen::element<std::string>("--", "--label", "--label=", "--raw_args", "-h", "-x", "", "True"));
  Strings words = {"--label", "y"};
  if (any_between(0, 1) == 1) words.emplace_back("--");
  std::ranges::copy(command, std::back_inserter(words));
  RC_ASSERT(parse(words).rest() == command);
  RC_ASSERT(parse(words).all("label") == Strings{"y"});
}

TEST(Options, MayStandAmongOtherWords) {
  const Arguments among = parse({"file", "--label", "y", "other"}, Arguments::Words::among_options);
  EXPECT_EQ(among.rest(), (Strings{"file", "other"}));
  EXPECT_EQ(parse({"--odd", "[1,", "-2]", "--label", "y"}, Arguments::Words::ignored).text("label"), "y");
}

TEST(Options, MistakesAreNamed) {
  const auto error_for = [](const Strings& words) { return error_of([&] { parse(words); }); };
  EXPECT_THAT(error_for({"--batch", "1"}), HasSubstr("'--batch'; did you mean --batch-size"));
  for (const char* word : {"-Zraw-args", "-raw-args", "---raw-args", "-", "--=x", "--Label=x"})
    EXPECT_THAT(error_for({word}), HasSubstr("unknown option")) << word;
  for (const Strings& words : {Strings{"--label"}, Strings{"--label", "--", "x"}, Strings{"--label", "--raw-args"},
                               Strings{"--label", "--grace"}})
    EXPECT_EQ(error_for(words), "--label needs a value: NAME");
  for (const char* bad : {"", "s", "-1", "5 days", "nan", "1e99"})
    EXPECT_THAT(error_of([&] { read_duration("--grace", bad); }), HasSubstr("expected a duration")) << bad;
}

}  // namespace
}  // namespace muster::cli
