#include "frameworks/variables.hpp"

#include <array>
#include <set>

#include "process/gpus.hpp"

namespace muster::frameworks {
namespace {

// What another launcher left behind. Transport settings, such as OMPI_MCA_btl, are the user's and stay.
bool is_stale(const std::string& name) {
  static const std::set<std::string_view> names = {"RANK",
                                                   "WORLD_SIZE",
                                                   "LOCAL_RANK",
                                                   "LOCAL_WORLD_SIZE",
                                                   "LOCAL_SIZE",
                                                   "NODE_RANK",
                                                   "GROUP_RANK",
                                                   "GROUP_WORLD_SIZE",
                                                   "CROSS_RANK",
                                                   "CROSS_SIZE",
                                                   "ROLE_NAME",
                                                   "ROLE_RANK",
                                                   "ROLE_WORLD_SIZE",
                                                   "MASTER_ADDR",
                                                   "MASTER_PORT",
                                                   "TF_CONFIG",
                                                   "MPI_LOCALRANKID",
                                                   "MPI_LOCALNRANKS",
                                                   "HYDI_CONTROL_FD",
                                                   "NCCL_COMM_ID",
                                                   "TORCHELASTIC_RUN_ID",
                                                   "TORCHELASTIC_RESTART_COUNT",
                                                   "TORCHELASTIC_MAX_RESTARTS",
                                                   "TORCHELASTIC_USE_AGENT_STORE",
                                                   "MUSTER_TOKEN",
                                                   "MUSTER_RANK",
                                                   "MUSTER_LAUNCHER",
                                                   "HOROVOD_RANK",
                                                   "HOROVOD_SIZE",
                                                   "OMPI_UNIVERSE_SIZE",
                                                   "OMPI_COMMAND",
                                                   "OMPI_ARGV",
                                                   "OMPI_FIRST_RANKS",
                                                   "OMPI_NUM_APP_CTX",
                                                   "OMPI_APP_CTX_NUM_PROCS",
                                                   "OMPI_FILE_LOCATION",
                                                   "OMPI_WORLD_SIZE",
                                                   "OMPI_WORLD_LOCAL_SIZE",
                                                   "OMPI_MCA_initial_wdir",
                                                   "OMPI_MCA_num_procs",
                                                   "OMPI_MCA_mpi_oversubscribe",
                                                   "OMPI_MCA_shmem_RUNTIME_QUERY_hint"};
  static constexpr std::array prefixes = {"PMIX_",          "PMI_",          "PRTE_",         "OMPI_COMM_WORLD_",
                                          "OMPI_MCA_orte_", "OMPI_MCA_ess",  "OMPI_MCA_pmix", "MV2_COMM_WORLD_",
                                          "HOROVOD_LOCAL_", "HOROVOD_CROSS_"};
  const bool is_users_setting = name.starts_with("PMIX_MCA_") || name == "OMPI_MCA_orte_tmpdir_base";
  if (is_users_setting) return false;
  return names.contains(name) ||
         std::ranges::any_of(prefixes, [&](const char* prefix) { return name.starts_with(prefix); });
}

// gRPC and Python's HTTP clients would send traffic between the replicas to the proxy.
void bypass_proxy(const Roster& roster, Environment& env) {
  const auto is_set = [&](const std::string& name) { return env.contains(name) || env.contains(upper(name)); };
  if (!std::ranges::any_of(Strings{"http_proxy", "https_proxy", "grpc_proxy", "all_proxy"}, is_set)) return;
  std::set<std::string> addresses;
  for (const Member& member : roster.trainers) addresses.insert(member.address);
  for (const Member& member : roster.servers) addresses.insert(member.address);
  // Programs differ in which spelling they read, so the user's list goes into both.
  const std::string users_list = value_of(env, env.contains("no_proxy") ? "no_proxy" : "NO_PROXY");
  env.try_emplace("no_proxy", users_list);
  env.try_emplace("NO_PROXY", users_list);
  for (const char* name : {"no_proxy", "NO_PROXY", "no_grpc_proxy"}) {
    const auto list = env.find(name);
    if (list != env.end() && list->second != "*")
      list->second += cat(list->second.empty() ? "" : ",", join(addresses, ","));
  }
}

void choose_interface(const PlanInput& input, Environment& env) {
  const std::string& interface = input.interface;
  if (interface.empty()) return;
  // Without the =, eth1 would match eth10 too.
  if (!input.nccl_conf_sets_interface) env.try_emplace("NCCL_SOCKET_IFNAME", "=" + interface);
  for (const char* name : {"GLOO_SOCKET_IFNAME", "TP_SOCKET_IFNAME", "HOROVOD_GLOO_IFACE", "FI_TCP_IFACE",
                           "FI_SOCKETS_IFACE", "MPIR_CVAR_NEMESIS_TCP_NETWORK_IFACE"}) {
    env.try_emplace(name, interface);
  }
  // Open MPI refuses to have both, whether they come from variables or from its files.
  const auto is_chosen = [&](const std::string& name) {
    return env.contains("OMPI_MCA_" + name) || input.mpi_parameters.contains(name);
  };
  if (!is_chosen("btl_tcp_if_exclude") && !is_chosen("btl_tcp_if_include"))
    env["OMPI_MCA_btl_tcp_if_include"] = interface;
}

StringMap rank_variables(const PlanInput& input, int worker) {
  const Roster& roster = input.roster;
  const Member& member = *input.member();
  const Endpoint store = input.endpoint(roster.head(), store_port);
  const std::string& job = input.topology.job_id;
  StringMap env = {{"MASTER_ADDR", store.host},
                   {"MASTER_PORT", cat(store.port)},
                   {"ROLE_NAME", "default"},
                   {"TORCHELASTIC_RUN_ID", job.empty() ? "muster" : job},
                   {"TORCHELASTIC_RESTART_COUNT", cat(roster.round.attempt)},
                   {"TORCHELASTIC_MAX_RESTARTS", cat(input.max_restarts)},
                   {"TORCHELASTIC_USE_AGENT_STORE", "False"}};
  const auto set = [&](int value, std::initializer_list<const char*> names) {
    for (const char* name : names) env[name] = cat(value);
  };
  set(member.first_rank + worker, {"MUSTER_RANK", "RANK", "ROLE_RANK"});
  set(roster.world_size(), {"MUSTER_WORLD_SIZE", "WORLD_SIZE", "ROLE_WORLD_SIZE"});
  set(member.first_local_rank + worker, {"MUSTER_LOCAL_RANK", "LOCAL_RANK"});
  set(input.local_size(), {"MUSTER_LOCAL_SIZE", "LOCAL_WORLD_SIZE", "LOCAL_SIZE"});
  set(member.node, {"GROUP_RANK", "NODE_RANK", "CROSS_RANK"});
  set(roster.node_count(), {"GROUP_WORLD_SIZE", "CROSS_SIZE"});
  return env;
}

// A process may open only the first of several MIG slices, so each worker is shown one.
void deal_out_mig_slice(const PlanInput& input, int worker, Environment& env) {
  const Strings slices = mig_slices(input.inherited);
  if (slices.size() < 2 || input.local_size() == 1) return;
  env["CUDA_VISIBLE_DEVICES"] = slices.at((input.member()->first_local_rank + worker) % slices.size());
  env["LOCAL_RANK"] = "0";
  env.try_emplace("JAX_LOCAL_DEVICE_IDS", "0");
}

Launch with_rank(Launch launch, const PlanInput& input, int worker) {
  launch.rank = input.member()->first_rank + worker;
  launch.name = cat("rank ", launch.rank);
  for (const auto& [name, value] : rank_variables(input, worker)) launch.env[name] = value;
  // Programs choose their GPU by it, and a platform that hides the other replicas' GPUs knows which is left.
  if (input.topology.device) launch.env["LOCAL_RANK"] = cat(*input.topology.device);
  deal_out_mig_slice(input, worker, launch.env);
  launch.env.try_emplace("TORCHELASTIC_ERROR_FILE", input.workers_folder / cat("error-", launch.rank, ".json"));
  if (input.inherited.contains("OMPI_COMM_WORLD_RANK")) set_open_mpi_ranks(launch);
  return launch;
}

}  // namespace

Environment base_environment(const PlanInput& input) {
  Environment env = input.inherited;
  std::erase_if(env, [](const auto& variable) { return is_stale(variable.first); });
  env.insert(input.topology.variables.begin(), input.topology.variables.end());
  env["MUSTER_ROLE"] = role_name(input.topology.replica.role);
  env["MUSTER_ATTEMPT"] = cat(input.roster.round.attempt);
  if (input.topology.replica.is_trainer()) {
    env["MUSTER_NODE_RANK"] = cat(input.member()->node);
    env["MUSTER_NODE_COUNT"] = cat(input.roster.node_count());
  }
  const Folders& dirs = input.topology.dirs;
  if (!dirs.model.empty()) env["MUSTER_MODEL_DIR"] = dirs.model;
  if (!dirs.checkpoint.empty()) env["MUSTER_CHECKPOINT_DIR"] = dirs.checkpoint;
  if (!dirs.logs.empty()) env["MUSTER_LOG_DIR"] = dirs.logs;

  env.try_emplace("OMP_NUM_THREADS", cat(input.threads()));
  env.try_emplace("PYTHONUNBUFFERED", "1");    // Its output is a pipe, and a killed process takes its buffer with it.
  env.try_emplace("PYTHONFAULTHANDLER", "1");  // A crash then tells its line.
  env.try_emplace("TORCH_NCCL_ASYNC_ERROR_HANDLING", "1");
  choose_interface(input, env);
  bypass_proxy(input.roster, env);
  return env;
}

void prepend_to_python_path(Environment& env, const std::string& folder) {
  // An empty entry would stand for the working folder.
  const std::string& path = value_of(env, "PYTHONPATH");
  env["PYTHONPATH"] = path.empty() ? folder : cat(folder, ':', path);
}

Environment worker_environment(const PlanInput& input) {
  Environment env = base_environment(input);
  if (!input.hook_folder.empty()) prepend_to_python_path(env, input.hook_folder);
  return env;
}

Plan common_plan(const PlanInput& input) {
  const Replica replica = input.topology.replica;
  const Launch unranked{.name = replica.name(), .argv = input.stage.command, .env = worker_environment(input)};
  Plan plan;
  if (replica.is_trainer()) {
    for (int worker = 0; worker < input.member()->workers; ++worker)
      plan.launches.push_back(with_rank(unranked, input, worker));
  } else {
    plan.launches.push_back(unranked);
  }
  if (input.inherited.contains("TF_CONFIG")) {
    for (Launch& launch : plan.launches) set_tf_config(input, launch);
  }
  return plan;
}

}  // namespace muster::frameworks
