// Lightning's `fabric run` calls torchrun's code, and tells the script its counts in variables. Its flags may come
// after the script:
//
//   fabric run train.py --devices 8 --num-nodes 2 --node-rank 1 --main-address a.invalid --main-port 29400 --lr 0.1
#include "frameworks/launchers/flags.hpp"
#include "frameworks/launchers/known.hpp"

namespace muster::frameworks {
namespace {

bool is_fabrics_flag(std::string word) {
  static const std::set<std::string_view> names = {"--accelerator", "--strategy",     "--devices",   "--num-nodes",
                                                   "--node-rank",   "--main-address", "--main-port", "--precision"};
  std::ranges::replace(word, '_', '-');
  return names.contains(word.substr(0, word.find('=')));
}

LauncherFlags fabric_flags(const Strings& arguments) {
  Strings flags;
  Strings program;
  bool may_be_flag = true;
  for (std::size_t at = 0; at < arguments.size(); ++at) {
    const std::string& word = arguments[at];
    may_be_flag = may_be_flag && word != "--";
    if (!may_be_flag || !is_fabrics_flag(word)) {
      program.push_back(word);
    } else if (contains(word, "=") || at + 1 == arguments.size()) {
      flags.push_back(word);
    } else {
      ++at;
      flags.push_back(cat(word, '=', arguments[at]));
    }
  }
  std::ranges::copy(program, std::back_inserter(flags));
  return {flags, {}};
}

LauncherClaim read_fabric(const Strings& arguments, const Environment& /*env*/, const fs::path& /*folder*/) {
  const LauncherFlags flags = fabric_flags(arguments);
  return {.program = flags.program(),
          .nodes = number_or(flags.value("num_nodes").value_or("1"), 0),
          .node = number_or(flags.value("node_rank").value_or("0"), 0),
          .procs = number_or(flags.value("devices").value_or("1"), 0),
          .address = flags.value("main_address").value_or("127.0.0.1"),
          .port = number_or(flags.value("main_port").value_or(""), 0)};
}

Correction correct_fabric(const Strings& arguments, const Environment& env, const LauncherCluster& cluster) {
  LauncherFlags flags = fabric_flags(arguments);
  flags.set("num_nodes", cat(cluster.nodes()));
  flags.set("node_rank", cat(cluster.node));
  flags.set("main_address", cluster.address);
  flags.set("main_port", cat(cluster.port));
  if (cluster.is_count_binding || !flags.has("devices")) flags.set("devices", cat(cluster.procs()));
  return flags.correction(env);
}

}  // namespace

Launcher fabric_launcher() { return {.name = "fabric run", .read = read_fabric, .correct = correct_fabric}; }

}  // namespace muster::frameworks
