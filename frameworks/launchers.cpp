#include "frameworks/launchers.hpp"

#include "base/files.hpp"
#include "frameworks/variables.hpp"

namespace muster::frameworks {
namespace {

Launcher torch_launcher(std::string name) {
  return {.name = std::move(name), .spans_nodes = true, .plan = torchrun_plan};
}
Launcher mpi_launcher(std::string name) { return {.name = std::move(name), .starts_mpi = true, .plan = per_node_plan}; }
Launcher one_node_launcher(std::string name) { return {.name = std::move(name), .plan = per_node_plan}; }

std::string program_name(const std::string& word) { return fs::path(word).filename(); }

// Such as each of the first three words of `exec env DEBUG=1 torchrun`.
bool precedes_program(const std::string& word) {
  const bool is_assignment = contains(word, "=") && !word.starts_with('-');
  return is_assignment || word == "exec" || word == "time" || program_name(word) == "env";
}

std::optional<Launcher> launcher_by_program(const Strings& words) {
  const std::string program = program_name(words[0]);
  if (program == "torchrun") return torch_launcher(program);
  if (program == "deepspeed") return one_node_launcher(program);
  if (program == "accelerate" && words.size() > 1 && words[1] == "launch")
    return one_node_launcher("accelerate launch");
  if (program == "horovodrun" || program.starts_with("mpirun") || program.starts_with("mpiexec"))
    return mpi_launcher(program);
  return std::nullopt;
}

std::optional<Launcher> launcher_by_module(const std::string& module) {
  if (module == "torch.distributed.run") return torch_launcher("torchrun");
  if (module == "torch.distributed.launch") return torch_launcher(module);
  if (module == "accelerate.commands.launch") return one_node_launcher("accelerate launch");
  if (module == "deepspeed.launcher.runner") return one_node_launcher("deepspeed");
  return std::nullopt;
}

// Looks at each command of a shell script. A wrong guess about quoting costs at most a detection.
std::optional<Launcher> launcher_in_script(const std::string& script) {
  for (const std::string& command : split(script, ";&|\n(")) {
    if (auto launcher = find_launcher(split(command, " \t"))) return launcher;
  }
  return std::nullopt;
}

void refuse_if_multiplied(const Launcher& launcher, const PlanInput& input) {
  const Roster& roster = input.roster;
  const std::string advice = cat("take `", launcher.name, "` and its options out of the command, and use --framework ",
                                 launcher.starts_mpi ? "mpi" : "torch", ", which gives the script what it needs");
  if (std::ssize(roster.trainers) > roster.node_count()) {
    const std::string& setting = input.topology.habits.replicas_setting;
    throw input_error(
        "the command is a launcher, and the platform has already started several replicas on a node; set ",
        setting.empty() ? "the replicas per node" : setting, " to 1, or ", advice);
  }
  if (roster.node_count() > 1 && !launcher.spans_nodes)
    throw input_error(launcher.name, " would run a separate job on each of the ", roster.node_count(), " nodes; ",
                      advice);
}

}  // namespace

std::optional<Launcher> find_launcher(const Strings& command) {
  const Strings words(std::ranges::find_if_not(command, precedes_program), command.end());
  if (words.empty()) return std::nullopt;
  if (auto launcher = launcher_by_program(words)) return launcher;

  // An interpreter names what it runs among its first options, as in `python -u -m MODULE` and `bash -ec SCRIPT`.
  const std::string program = program_name(words[0]);
  for (std::size_t at = 1; at + 1 < words.size() && words[at].starts_with('-'); ++at) {
    if (program.starts_with("python") && words[at] == "-m") return launcher_by_module(words[at + 1]);
    if (program.ends_with("sh") && words[at].ends_with('c')) return launcher_in_script(words[at + 1]);
  }
  return std::nullopt;
}

Plan per_node_plan(const PlanInput& input) {
  refuse_if_multiplied(find_launcher(input.command).value(), input);
  const int node = input.member()->node;
  Launch launch{.name = cat("node ", node), .argv = input.command, .env = base_environment(input)};
  launch.env["MUSTER_NODE_RANK"] = cat(node);
  launch.env["MUSTER_NODE_COUNT"] = cat(input.roster.node_count());
  // Only the launcher knows how many workers will share the cores.
  if (!input.inherited.contains("OMP_NUM_THREADS")) launch.env.erase("OMP_NUM_THREADS");
  return {.launches = {launch}};
}

}  // namespace muster::frameworks
