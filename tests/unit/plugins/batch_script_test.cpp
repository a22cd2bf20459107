#include <gmock/gmock.h>
#include <rapidcheck/gtest.h>

#include "slurm/options.hpp"
#include "slurm/script.hpp"

namespace muster::slurm {
namespace {

std::string shape_text(const std::string& job, const std::string& step = "") {
  const Shape shape =
      shape_of(read_options(Program::sbatch, split(job, " "), 1), read_options(Program::srun, split(step, " "), 1));
  return cat(shape.tasks, " on ", shape.nodes, " with ", shape.gpus_per_node);
}

TEST(BatchScript, AStepTakesFromItsJobWhatItDoesNotSay) {
  EXPECT_EQ(shape_text("-N2 --gres=gpu:a100:4"), "2 on 2 with 4");
  EXPECT_EQ(shape_text("--nodes 2-4 --tasks-per-node=4 -G 8"), "8 on 2 with 4");
  EXPECT_EQ(shape_text("-n 8 --ntasks-per-n=4 --gpus-per-node v100:4"), "8 on 2 with 4");
  EXPECT_EQ(shape_text("-n 8 --gres gpu:4"), "8 on 1 with 0");
  EXPECT_EQ(shape_text("-N4 --ntasks-per-node=2", "-n1 -l"), "1 on 1 with 0");
  EXPECT_EQ(shape_text("-N4 --ntasks-per-node=2", "--nodes=$N --ntasks-per-node 1"), "4 on 4 with 0");
}

TEST(BatchScript, CommandsAreFoundWithTheirLinesAndVariables) {
  const std::string script =
      "export A='b c' # srun no\ncat <<END\nsrun no\nEND\nif X=1 srun \\\n $A \"${A}d\" $N $U 2>&1 >log; then true; fi";
  Strings found;
  for (const ScriptCommand& command : commands_of(script, {{"N", "2"}}))
    found.push_back(cat(command.line, ':', join(command.words, "|")));
  EXPECT_THAT(found, testing::ElementsAre("2:cat", "5:srun|b|c|b cd|2|$U", "6:true", "6:fi"));
}

RC_GTEST_PROP(BatchScript, AnyTextIsReadToItsEndWithLinesThatItHas, ()) {
  const Strings pieces = split("#SBATCH|-N|--nodes=|2|0|$A|${A|A=$A$A|<<E|E|'|\"|\\|#|>&|(|`|srun", "|");
  std::string script;
  for (const std::string& piece : *rc::gen::container<Strings>(rc::gen::elementOf(pieces)))
    script += piece + *rc::gen::element("", " ", "\n");
  const auto last_line = std::ranges::count(script, '\n') + 1;
  for (const ScriptCommand& command : commands_of(script, {{"A", "a"}})) {
    RC_ASSERT(command.line <= last_line && !command.words.empty());
    RC_ASSERT(shape_of({}, read_options(Program::srun, command.words, 1)).tasks_per_node() > 0);
  }
  for (const Directive& directive : directives_of(script)) {
    RC_ASSERT(directive.line <= last_line);
    RC_ASSERT(shape_of(read_options(Program::sbatch, directive.words, 1)).tasks_per_node() > 0);
  }
}

}  // namespace
}  // namespace muster::slurm
