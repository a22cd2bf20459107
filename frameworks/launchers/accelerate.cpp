// `accelerate launch` takes each setting from a flag, or else from its configuration file:
//
//   accelerate launch --config_file fsdp.yaml --num_machines 2 --machine_rank 1 --num_processes 16 train.py
//
//   distributed_type: FSDP
//   num_machines: 1
//   num_processes: 8        (in the whole job)
//   mixed_precision: bf16
//
// So the cluster goes into flags, and the file keeps its say on the rest.
#include "frameworks/launchers/flags.hpp"
#include "frameworks/launchers/known.hpp"
#include "yaml/yaml.hpp"

namespace muster::frameworks {
namespace {

const FlagSyntax accelerate_syntax = {.switches = {"cpu",
                                                   "debug",
                                                   "downcast_bf16",
                                                   "dynamo_use_dynamic",
                                                   "dynamo_use_fullgraph",
                                                   "dynamo_use_regional_compilation",
                                                   "enable_cpu_affinity",
                                                   "fp8_use_autocast_during_eval",
                                                   "help",
                                                   "ipex",
                                                   "module",
                                                   "multi_gpu",
                                                   "no_python",
                                                   "no_tpu_cluster",
                                                   "quiet",
                                                   "same_network",
                                                   "tpu",
                                                   "tpu_cluster",
                                                   "tpu_use_sudo",
                                                   "use_deepspeed",
                                                   "use_fsdp",
                                                   "use_megatron_lm",
                                                   "use_parallelism_config",
                                                   "use_xpu"},
                                      .aliases = {{"m", "module"}, {"q", "quiet"}, {"h", "help"}}};

enum class Mode : std::uint8_t {
  none,       // It starts one process, which knows of no other.
  cpu,        // It starts one process, and expects mpirun to have started the others.
  deepspeed,  // It reaches the other nodes by ssh, unless told otherwise.
  other,      // It hands over to torchrun's code.
};

fs::path default_config_file(const Environment& env) {
  fs::path home = fs::path(value_of(env, "HOME")) / ".cache/huggingface";
  if (env.contains("XDG_CACHE_HOME")) home = fs::path(env.at("XDG_CACHE_HOME")) / "huggingface";
  if (env.contains("HF_HOME")) home = env.at("HF_HOME");
  return home / "accelerate/default_config.yaml";
}

class AccelerateSettings {
 public:
  AccelerateSettings(const LauncherFlags& flags, const Environment& env, const fs::path& folder = {}) : flags_(flags) {
    const auto named = flags.value("config_file");
    std::error_code absent;
    if (named) {
      config_ = read_yaml(folder / *named).value;
    } else if (fs::exists(default_config_file(env), absent) && !flags.has("cpu")) {
      config_ = read_yaml(default_config_file(env)).value;
    }
  }

  [[nodiscard]] std::string get(const std::string& name) const {
    return flags_.value(name).value_or(config_[name].is_null() ? "" : config_[name].text());
  }
  [[nodiscard]] bool uses_mpirun() const {
    return flags_.has("mpirun_hostfile") || config_["mpirun_config"].has("mpirun_hostfile");
  }

  [[nodiscard]] Mode mode() const {
    if (flags_.has("cpu")) return Mode::cpu;
    if (flags_.has("use_deepspeed")) return Mode::deepspeed;
    for (const char* name : {"multi_gpu", "use_fsdp", "use_megatron_lm", "tpu"}) {
      if (flags_.has(name)) return Mode::other;
    }
    const std::string type = upper(get("distributed_type"));
    if (type == "DEEPSPEED") return Mode::deepspeed;
    if (type == "MULTI_CPU") return Mode::cpu;
    if (!type.empty() && type != "NO") return Mode::other;
    return upper(get("use_cpu")) == "TRUE" ? Mode::cpu : Mode::none;
  }

  // Its own count is for as many machines as it was written for. Where it does not say how many, the count is the
  // whole job's, unless it is that of one node's GPUs.
  [[nodiscard]] int procs_on_node(const LauncherCluster& cluster) const {
    if (cluster.is_count_binding) return cluster.procs();
    const int total = number_or(get("num_processes"), 0);
    const std::string gpu_ids = get("gpu_ids");
    const bool names_gpus = !gpu_ids.empty() && gpu_ids != "all";
    if (total == 0) return names_gpus ? static_cast<int>(split(gpu_ids, ",").size()) : cluster.procs();

    // A file's machines go with the file's count, and say nothing of a count that a flag gives.
    const bool is_count_apart = flags_.has("num_processes") && !flags_.has("num_machines");
    const int machines = is_count_apart ? 0 : number_or(get("num_machines"), 0);
    if (machines > 0) return std::max(1, total / machines);
    const bool is_for_whole_job = total > cluster.gpus && total % cluster.nodes() == 0;
    return is_for_whole_job ? total / cluster.nodes() : total;
  }

 private:
  const LauncherFlags& flags_;
  Json config_;
};

LauncherClaim read_accelerate(const Strings& arguments, const Environment& env, const fs::path& folder) {
  const LauncherFlags flags(arguments, accelerate_syntax);
  const AccelerateSettings settings(flags, env, folder);
  LauncherClaim claim{.program = flags.program()};
  const std::string machines = settings.get("num_machines");
  const bool is_left_out = machines.empty() && !flags.has("num_machines");
  claim.nodes = is_left_out ? 1 : number_or(machines, 0);
  // These start a single process, whatever their counts say.
  const bool counts_several = claim.nodes > 1 || number_or(settings.get("num_processes"), 1) > 1;
  if (settings.mode() == Mode::cpu && !settings.uses_mpirun() && counts_several) claim.nodes = 0;
  if (settings.mode() == Mode::none && claim.nodes > 1) claim.nodes = 0;
  claim.node = number_or(settings.get("machine_rank"), 0);
  claim.procs = number_or(settings.get("num_processes"), 0) / std::max(claim.nodes, 1);
  // Without a mode it starts one process, unless it has no file either and finds several GPUs.
  if (settings.mode() == Mode::none) claim.procs = settings.get("distributed_type").empty() ? 0 : 1;
  claim.address = settings.get("main_process_ip");
  claim.port = number_or(settings.get("main_process_port"), 0);
  return claim;
}

// accelerate still sets its variables, such as the precision, and torchrun then starts the workers in mpirun's place.
void start_cpu_workers_by_torchrun(LauncherFlags& flags, const LauncherCluster& cluster, int procs) {
  Strings torchrun = {"torch.distributed.run",
                      cat("--nnodes=", cluster.nodes()),
                      cat("--node_rank=", cluster.node),
                      "--master_addr=" + cluster.address,
                      cat("--master_port=", cluster.port),
                      cat("--nproc_per_node=", procs)};
  if (flags.has("module")) torchrun.emplace_back("--module");
  if (flags.has("no_python")) torchrun.emplace_back("--no_python");
  flags.remove("no_python");
  flags.set("module");
  flags.run_program_by(torchrun);
}

Correction correct_accelerate(const Strings& arguments, const Environment& env, const LauncherCluster& cluster) {
  LauncherFlags flags(arguments, accelerate_syntax);
  const AccelerateSettings settings(flags, env);
  const Mode mode = settings.mode();
  const int procs = settings.procs_on_node(cluster);
  const int total = procs * cluster.nodes();
  if (settings.uses_mpirun() && cluster.nodes() > 1)
    throw input_error("with an mpirun_hostfile, each node would start the whole job by ssh; take that setting out");
  flags.set("num_machines", cat(cluster.nodes()));
  flags.set("machine_rank", cat(cluster.node));
  flags.set("num_processes", cat(total));
  flags.set("main_process_ip", cluster.address);
  flags.set("main_process_port", cat(cluster.port));
  const std::string backend = settings.get("rdzv_backend");
  if (!backend.empty() && backend != "static") flags.set("rdzv_backend", "static");

  if (mode == Mode::none && total > 1) flags.set("multi_gpu");
  if (mode == Mode::deepspeed && cluster.nodes() > 1) flags.set("deepspeed_multinode_launcher", "standard");
  if (mode == Mode::cpu && total > 1 && !settings.uses_mpirun()) start_cpu_workers_by_torchrun(flags, cluster, procs);

  // It calls torchrun's code, whose variables would fill in whatever it leaves unset.
  Correction correction = flags.correction(env);
  unset_torchrun_cluster(correction.env);
  // With several CPU processes it would call the device cpu:0, onto which torch.load cannot restore a checkpoint.
  if (mode == Mode::cpu) correction.env.try_emplace("ACCELERATE_TORCH_DEVICE", "cpu");
  return correction;
}

}  // namespace

Launcher accelerate_launcher() {
  return {.name = "accelerate launch", .read = read_accelerate, .correct = correct_accelerate};
}

}  // namespace muster::frameworks
