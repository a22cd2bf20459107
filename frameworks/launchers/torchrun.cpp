// torchrun, and those that share its flags: torch.distributed.launch, and torchtune's `tune run`.
//
//   torchrun --nnodes 2 --node_rank 1 --master_addr a.invalid --master_port 29500 --nproc_per_node 8 train.py
//   torchrun --nnodes 2 --rdzv_backend c10d --rdzv_endpoint a.invalid:29400 train.py
//   torchrun --standalone --nproc_per_node 8 train.py
#include "frameworks/launchers/flags.hpp"
#include "frameworks/launchers/known.hpp"

namespace muster::frameworks {
namespace {

const FlagSyntax torchrun_syntax = {
    .switches = {"standalone", "module", "no_python", "run_path", "use_env", "virtual_local_rank", "help"},
    .aliases = {{"m", "module"}, {"h", "help"}},
    .shortened = {"nnodes", "nproc_per_node", "node_rank", "no_python", "master_addr", "master_port", "max_restarts",
                  "module", "monitor_interval", "rdzv_backend", "rdzv_conf", "rdzv_endpoint", "rdzv_id", "run_path",
                  "standalone", "start_method", "use_env"}};

// An elastic job has MIN:MAX, and takes in as many as come.
int most_nodes(const std::string& nnodes) { return number_or(nnodes.substr(nnodes.rfind(':') + 1), 0); }

LauncherClaim read_torchrun(const Strings& arguments, const Environment& env, const fs::path& /*folder*/) {
  constexpr int default_port = 29500;
  const LauncherFlags flags(arguments, torchrun_syntax);
  const auto setting = [&](const std::string& name, const std::string& fallback) {
    const std::string variable = "PET_" + upper(name);
    return flags.value(name).value_or(env.contains(variable) ? env.at(variable) : fallback);
  };
  LauncherClaim claim{.program = flags.program(),
                      .nodes = most_nodes(setting("nnodes", "1")),
                      .procs = number_or(setting("nproc_per_node", "1"), 0),
                      .address = setting("master_addr", "127.0.0.1"),
                      .port = number_or(setting("master_port", ""), default_port),
                      .is_private = flags.has("standalone")};
  const bool is_static = setting("rdzv_backend", "static") == "static";
  if (is_static) claim.node = number_or(setting("node_rank", "0"), 0);
  const std::string endpoint = setting("rdzv_endpoint", "");
  if (!endpoint.empty() || !is_static) {
    const std::size_t colon = endpoint.rfind(':');
    claim.address = endpoint.empty() ? "127.0.0.1" : endpoint.substr(0, colon);
    claim.port = number_or(endpoint.substr(colon + 1), 0);
  }
  return claim;
}

// Under the static rendezvous an agent never learns that another has restarted its workers. But only that one keeps the
// nodes in order, so it stays if the user has numbered them.
bool needs_c10d(const LauncherFlags& flags, const Environment& env, const LauncherCluster& cluster) {
  const int restarts = number_or(flags.value("max_restarts").value_or(value_of(env, "PET_MAX_RESTARTS")), 0);
  const bool is_static = !flags.has("standalone") && flags.value("rdzv_backend").value_or("static") == "static";
  return cluster.nodes() > 1 && restarts > 0 && !(is_static && flags.has("node_rank"));
}

// Left to itself, it would go by host names to find which node serves the rendezvous, and how each is reached.
void meet_by_c10d(LauncherFlags& flags, const LauncherCluster& cluster) {
  Strings settings = split(flags.value("rdzv_conf").value_or(""), ",");
  std::erase_if(settings, [](const std::string& setting) { return setting.starts_with("is_host"); });
  settings.emplace_back(cluster.node == 0 ? "is_host=true" : "is_host=false");
  flags.set("rdzv_backend", "c10d");
  flags.set("rdzv_endpoint", Endpoint{cluster.address, cluster.port}.text());
  flags.set("rdzv_id", "muster");
  flags.set("rdzv_conf", join(settings, ","));
  flags.set("local_addr", cluster.own_address);
}

// Flags that are absent stay so, since the variables say the same.
void put_cluster_in_flags(LauncherFlags& flags, const Environment& env, const LauncherCluster& cluster) {
  if (needs_c10d(flags, env, cluster)) {
    meet_by_c10d(flags, cluster);
  } else {
    for (const char* name : {"rdzv_backend", "rdzv_id"}) flags.remove(name);
  }
  if (cluster.nodes() > 1) flags.remove("standalone");
  flags.replace("nnodes", cat(cluster.nodes()));
  flags.replace("node_rank", cat(cluster.node));
  flags.replace("master_addr", cluster.address);
  flags.replace("master_port", cat(cluster.port));
  const bool has_lost_its_count = flags.value("nproc_per_node") == "";
  if (cluster.is_count_binding || has_lost_its_count) flags.replace("nproc_per_node", cat(cluster.procs()));
}

Correction correct_torchrun(const Strings& arguments, const Environment& env, const LauncherCluster& cluster) {
  LauncherFlags flags(arguments, torchrun_syntax);
  put_cluster_in_flags(flags, env, cluster);
  if (!flags.has("rdzv_backend")) flags.remove("rdzv_endpoint");
  return flags.correction(env);
}

// Without an endpoint, `tune run` turns --standalone on by itself.
LauncherClaim read_tune(const Strings& arguments, const Environment& env, const fs::path& folder) {
  LauncherClaim claim = read_torchrun(arguments, env, folder);
  if (!LauncherFlags(arguments, torchrun_syntax).has("rdzv_endpoint")) claim.is_private = true;
  return claim;
}

Correction correct_tune(const Strings& arguments, const Environment& env, const LauncherCluster& cluster) {
  LauncherFlags flags(arguments, torchrun_syntax);
  put_cluster_in_flags(flags, env, cluster);
  flags.set("rdzv_endpoint", Endpoint{cluster.address, cluster.port}.text());
  return flags.correction(env);
}

}  // namespace

Launcher torchrun_launcher(std::string name) {
  return {.name = std::move(name), .read = read_torchrun, .correct = correct_torchrun};
}

std::optional<Launcher> tune_launcher(const Strings& arguments) {
  if (LauncherFlags(arguments, torchrun_syntax).empty()) return std::nullopt;
  return Launcher{.name = "tune run", .read = read_tune, .correct = correct_tune};
}

//   torch.distributed.elastic.multiprocessing.errors.ChildFailedError:
//   Failures:
//     rank      : 0 (local_rank: 0)
//     exitcode  : -15 (pid: 10273)  (SIGTERM)
//   Root Cause (first observed failure):
//     rank      : 1 (local_rank: 1)
//     exitcode  : 3 (pid: 10274)
std::vector<LaunchedFailure> read_torchrun_summary(const Strings& output) {
  // A script may have gone on after it, and failed for another reason.
  constexpr int most_lines_after = 40;
  constexpr std::int64_t largest_status = 255;
  std::vector<LaunchedFailure> failures;
  int rank = -1;
  int lines_after = 0;
  for (const std::string& line : output) {
    if (contains(line, "errors.ChildFailedError")) failures.clear();
    lines_after = line.starts_with("====") ? 0 : lines_after + 1;
    const Strings words = split(line, " :");
    if (words.size() < 3) continue;
    if (words[0] == "rank" && words[2] == "(local_rank") rank = number_or(words[1], -1);
    if (words[0] != "exitcode" || words[2] != "(pid" || rank < 0) continue;
    const auto code =
        static_cast<int>(std::clamp(parse_integer(words[1]).value_or(1), -largest_status / 2, largest_status));
    failures.insert(failures.begin(), {rank, code < 0 ? Exit{.signal = -code} : Exit{.code = code}});
  }
  if (lines_after > most_lines_after) failures.clear();
  return failures;
}

void set_torchrun_cluster(Environment& env, const LauncherCluster& cluster) {
  unset_torchrun_cluster(env);
  env["PET_NNODES"] = cat(cluster.nodes());
  env["PET_NODE_RANK"] = cat(cluster.node);
  env["PET_MASTER_ADDR"] = cluster.address;
  env["PET_MASTER_PORT"] = cat(cluster.port);
  // Only a number is kept, since torchrun's "auto" counts the host's cores and not the container's.
  const bool has_count = parse_integer(value_of(env, "PET_NPROC_PER_NODE")).has_value();
  if (cluster.is_count_binding || !has_count) env["PET_NPROC_PER_NODE"] = cat(cluster.procs());
}

void unset_torchrun_cluster(Environment& env) {
  for (const char* name : {"PET_NNODES", "PET_NODE_RANK", "PET_MASTER_ADDR", "PET_MASTER_PORT", "PET_STANDALONE"})
    env.erase(name);
  std::erase_if(env, [](const auto& variable) { return variable.first.starts_with("PET_RDZV_"); });
}

}  // namespace muster::frameworks
