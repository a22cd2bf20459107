#include "cli/commands.hpp"
#include "cli/shared_options.hpp"
#include "emulator/emulation.hpp"
#include "process/init.hpp"

namespace muster::cli {
namespace {

Fault read_fault(const std::string& text, int machines) {
  static const std::map<std::string, Fault::Kind> kinds = {{"kill", Fault::Kind::kill},
                                                           {"preempt", Fault::Kind::preempt},
                                                           {"freeze", Fault::Kind::freeze},
                                                           {"late", Fault::Kind::late},
                                                           {"absent", Fault::Kind::absent}};
  const auto colon = text.find(':');
  const auto at = text.find('@');
  const auto kind = kinds.find(text.substr(0, colon));
  if (kind == kinds.end() || colon == std::string::npos ||
      (at == std::string::npos && kind->second != Fault::Kind::absent)) {
    throw usage_error(
        "--fault is ", excerpt(text),
        "; expected KIND:NODE@TIME, such as kill:1@5s, with a KIND of kill, preempt, freeze, late or absent");
  }
  return {kind->second, read_integer("the NODE of --fault", text.substr(colon + 1, at - colon - 1), 0, machines - 1),
          at == std::string::npos ? 0s : read_duration("the TIME of --fault", text.substr(at + 1))};
}

ClusterRequest read_request(const Arguments& arguments) {
  if (!arguments.has("platform")) throw usage_error("--platform is missing; `muster plugins` lists the choices");
  return {.platform = arguments.text("platform"),
          .nodes = arguments.integer("nodes", 1, 1, max_emulated_replicas),
          .replicas_per_node = arguments.integer("replicas-per-node", 1, 1, max_emulated_replicas),
          .ps = arguments.integer("ps", 0, 0, max_emulated_replicas),
          .evaluators = arguments.integer("evaluators", 0, 0, max_emulated_replicas),
          .distribution = arguments.text("distribution"),
          .storage = arguments.text("output").empty()
                         ? ""
                         : fs::absolute(arguments.text("output")).lexically_normal().string(),
          .command = arguments.rest().empty() ? Strings{"muster", "inspect"} : arguments.rest()};
}

int emulate(const Invocation& invocation) {
  const Arguments arguments = invocation.parse();
  const ClusterRequest request = read_request(arguments);
  block_supervised_signals();

  // The replicas need the plugin that emulates them.
  Environment env = invocation.env;
  const Strings folders = plugin_folders(arguments);
  if (!folders.empty()) env["MUSTER_OPT_PLUGIN_DIR"] = join(folders, ":");
  const Cluster cluster = build_cluster(Platforms(folders), request, env);
  std::vector<Fault> faults;
  for (const std::string& text : arguments.all("fault")) faults.push_back(read_fault(text, cluster.machines));
  if (!request.storage.empty()) make_folder(request.storage);
  return run_emulation(cluster, faults, env);
}

}  // namespace

Subcommand emulate_command() {
  const Options own = {
      {"platform", "NAME", "the platform to imitate (see `muster plugins`)"},
      {"nodes", "N", "the trainers' nodes (default 1)"},
      {"ps", "N", "parameter servers"},
      {"evaluators", "N", "evaluators"},
      {"distribution", "NAME", "mpi, pytorch or tensorflow, where the platform has the choice"},
      {"replicas-per-node", "N", "processes that the platform starts on each node (default 1)"},
      {"output", "DIR", "a folder that stands in for the job's cloud storage"},
      {"fault", "KIND:NODE@TIME", "kill, preempt, freeze, late or absent; repeatable"},
  };
  return {"emulate",
          "Run a platform's job on this machine, each replica in its platform's environment",
          "--platform NAME --nodes N [options] [-- COMMAND [ARG...]]",
          {"muster emulate --platform vertex --nodes 2 -- muster run -- python train.py",
           "muster emulate --platform azureml --distribution mpi --nodes 2 --replicas-per-node 2 -- muster inspect",
           "muster emulate --platform vertex --nodes 2 --fault preempt:1@10s -- muster run -- python train.py"},
          own + plugin_options(),
          emulate};
}

}  // namespace muster::cli
