// Commands that start workers themselves, and so must not be multiplied.
#include "base/files.hpp"
#include "frameworks/variables.hpp"

namespace muster::frameworks {
namespace {

std::string program_name(const std::string& word) { return fs::path(word).filename(); }

std::string launcher_module(const std::string& module) {
  if (module == "torch.distributed.run") return "torchrun";
  if (module == "torch.distributed.launch") return module;
  if (module == "accelerate.commands.launch") return "accelerate launch";
  return module == "deepspeed.launcher.runner" ? "deepspeed" : "";
}

// Looks at each command of a shell script. A wrong guess about quoting costs at most a detection.
std::string launcher_in_script(const std::string& script) {
  for (const std::string& command : split(script, ";&|\n(")) {
    if (std::string launcher = launcher_in(split(command, " \t")); !launcher.empty()) return launcher;
  }
  return "";
}

std::string advice_for(const std::string& launcher) {
  const bool is_mpi = launcher.starts_with("mpi") || launcher == "horovodrun";
  return cat("take `", launcher, "` and its options out of the command, and use ",
             is_mpi ? "--framework mpi" : "--framework torch", ", which gives the script what it needs");
}

}  // namespace

std::string launcher_in(const Strings& command) {
  const auto is_prefix = [](const std::string& word) {
    return word == "exec" || word == "time" || program_name(word) == "env" ||
           (contains(word, "=") && !word.starts_with('-'));
  };
  const Strings words(std::ranges::find_if_not(command, is_prefix), command.end());
  if (words.empty()) return "";
  std::string program = program_name(words[0]);
  if (program == "torchrun" || program == "deepspeed" || program == "horovodrun") return program;
  if (program.starts_with("mpirun") || program.starts_with("mpiexec")) return program;
  if (program == "accelerate" && words.size() > 1 && words[1] == "launch") return "accelerate launch";
  for (std::size_t at = 1; at + 1 < words.size() && words[at].starts_with('-'); ++at) {
    if (program.starts_with("python") && words[at] == "-m") return launcher_module(words[at + 1]);
    if (program.ends_with("sh") && words[at].ends_with('c')) return launcher_in_script(words[at + 1]);
  }
  return "";
}

Plan launcher_plan(const Situation& situation, const std::string& launcher) {
  const Roster& roster = situation.roster;
  if (std::ssize(roster.trainers) > roster.node_count()) {
    const std::string& setting = situation.topology.habits.replicas_setting;
    throw input_error(
        "the command is a launcher, and the platform has already started several replicas on a node; set ",
        setting.empty() ? "the replicas per node" : setting, " to 1, or ", advice_for(launcher));
  }
  const bool is_torchrun = launcher.starts_with("torch");
  if (roster.node_count() > 1 && !is_torchrun) {
    throw input_error(launcher, " would run a separate job on each of the ", roster.node_count(), " nodes; ",
                      advice_for(launcher));
  }

  const Member& member = *situation.member();
  const int processes = situation.procs_per_node > 0 ? situation.procs_per_node : std::max(situation.gpus, 1);
  Launch launch{.name = cat("node ", member.node), .argv = situation.command, .env = base_environment(situation)};
  Environment& env = launch.env;
  env["MUSTER_NODE_RANK"] = cat(member.node);
  env["MUSTER_NODE_COUNT"] = cat(roster.node_count());
  // Only the launcher knows how many will share the cores.
  if (!situation.inherited.contains("OMP_NUM_THREADS")) env.erase("OMP_NUM_THREADS");
  if (is_torchrun) {
    const Endpoint store = roster.leader().endpoint(PortUse::torch_store);
    std::erase_if(env,
                  [](const auto& variable) { return variable.first.starts_with("PET_RDZV_"); });  // That port is ours.
    env["PET_NNODES"] = cat(roster.node_count());
    env["PET_NODE_RANK"] = cat(member.node);
    env["PET_MASTER_ADDR"] = store.host;
    env["PET_MASTER_PORT"] = cat(store.port);
    // Its "auto" counts the host's cores, not the container's.
    if (!parse_integer(value_of(env, "PET_NPROC_PER_NODE"))) env["PET_NPROC_PER_NODE"] = cat(processes);
  }
  return {{launch}, std::nullopt, {}};
}

}  // namespace muster::frameworks
