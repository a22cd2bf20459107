// A step of a Slurm job: each task that srun starts is a replica. The last task of five, on three nodes, is given:
//
//   SLURM_JOB_ID=4711  SLURM_STEP_ID=0  SLURM_STEP_NODELIST=gpu-[01-03].invalid
//   SLURM_STEP_NUM_TASKS=5  SLURM_STEP_TASKS_PER_NODE=2(x2),1
//   SLURM_PROCID=4  SLURM_NODEID=2  SLURM_LOCALID=0
#include <numeric>

#include "batch_script.hpp"
#include "node_lists.hpp"
#include "scheduler.hpp"

namespace muster {
namespace {

int required_integer(const kit::Host& host, const std::string& name, int low, int high) {
  return integer_in(name, host.env(name), low, high);
}

// SLURM_PROCID does not show that srun started us, because a batch script has it too. A node list for the step does,
// except in salloc's shell, which is a step with one of the reserved ids. Slurm 26.05 prints those as negative numbers.
bool is_step(const kit::Host& host) {
  constexpr std::int64_t first_reserved_id = 0xFFFFFFF0;
  if (!host.has("SLURM_STEP_NODELIST")) return false;
  const std::int64_t step = parse_integer(host.env("SLURM_STEP_ID")).value_or(0);
  return step >= 0 && step < first_reserved_id;
}

// In `srun -n 4 --pty bash` only task 0 has a terminal, and the others' shells have ended. A step that is started from
// that shell inherits SLURM_PTY_PORT, so what tells is that the task itself is a shell without a command.
bool is_typed_into_a_step(const kit::Host& host) {
  if (!host.has("SLURM_PTY_PORT") || host.env("SLURM_PROCID") != "0") return false;
  const auto is_shell = [](std::string program) {
    program.erase(0, program.rfind('/') + 1);
    return std::ranges::count(Strings{"sh", "bash", "zsh", "ksh", "csh", "tcsh", "fish"}, program) > 0;
  };
  if (!host.has("SLURM_TASK_PID")) return is_shell(host.env("SLURM_JOB_NAME"));
  // The terminal is the seventh field, and 0 for a task that has none. It is that of srun's --pty, if there is one.
  const std::string folder = cat("/proc/", host.env("SLURM_TASK_PID"));
  const Strings stat = split(host.file(folder + "/stat").value_or(""), " ()");
  return stat.size() > 6 && is_shell(stat[1]) && stat[6] != "0";
}

Topology outside_a_step(const kit::Host& host) {
  const char* variable = host.has("SLURM_JOB_NUM_NODES") ? "SLURM_JOB_NUM_NODES" : "SLURM_NNODES";
  const int nodes = host.integer(variable, 1, max_replicas).value_or(1);
  if (nodes > 1)
    throw input_error("this Slurm job has ", nodes,
                      " nodes, but this process is on one; start it with srun, or pass --nodes 1 to run alone");
  return {.job_id = host.env("SLURM_JOB_ID")};
}

const char* task_count_variable(const kit::Host& host) {
  return host.has("SLURM_STEP_NUM_TASKS") ? "SLURM_STEP_NUM_TASKS" : "SLURM_NTASKS";
}

// Where a task is under Slurm's default distribution, which fills one node after the other. With 2, 2 and 1 tasks on
// the nodes, task 3 is on node 1.
int node_in_block_distribution(int task, const std::vector<int>& tasks_per_node) {
  int node = 0;
  int tasks_so_far = tasks_per_node[0];
  while (task >= tasks_so_far) {
    ++node;
    tasks_so_far += tasks_per_node[node];
  }
  return node;
}

std::vector<int> read_tasks_per_node(const kit::Host& host, int nodes) {
  const std::string variable =
      host.has("SLURM_STEP_TASKS_PER_NODE") ? "SLURM_STEP_TASKS_PER_NODE" : "SLURM_TASKS_PER_NODE";
  const std::string total_variable = task_count_variable(host);
  const int tasks = required_integer(host, total_variable, nodes, max_replicas);
  std::vector<int> counts(nodes, tasks / nodes);
  if (host.has(variable)) counts = slurm::expand_counts(variable, host.env(variable));
  const std::int64_t listed_tasks = std::accumulate(counts.begin(), counts.end(), std::int64_t{0});
  if (std::ssize(counts) != nodes || listed_tasks != tasks) {
    throw input_error(variable, " is ", excerpt(host.env(variable)), "; expected the ", tasks, " tasks of ",
                      total_variable, " on the ", nodes, " nodes of SLURM_STEP_NODELIST");
  }
  return counts;
}

NodePlace read_node_place(const kit::Host& host, int task, const std::vector<int>& tasks_per_node) {
  NodePlace place;
  place.count = static_cast<int>(tasks_per_node.size());
  const auto stated = host.integer("SLURM_NODEID", 0, place.count - 1);
  place.index = stated.value_or(node_in_block_distribution(task, tasks_per_node));
  place.local_count = tasks_per_node.at(place.index);
  place.local_index = required_integer(host, "SLURM_LOCALID", 0, place.local_count - 1);
  return place;
}

std::string short_name(const std::string& name) { return name.substr(0, name.find('.')); }

// Batch scripts often take MASTER_ADDR from the machine that submitted the job, or from the whole job's first node.
bool names_another_machine(const kit::Host& host, const std::string& address, const std::string& first_node) {
  const std::string name = short_name(address);
  if (parse_integer(name) || name == short_name(first_node)) return false;
  if (name.starts_with("login") || name == short_name(host.env("SLURM_SUBMIT_HOST"))) return true;
  if (!host.has("SLURM_JOB_NODELIST")) return false;
  return std::ranges::count(slurm::expand_hosts("SLURM_JOB_NODELIST", host.env("SLURM_JOB_NODELIST")), address) > 0;
}

std::string leader_host(const kit::Host& host, const Strings& nodes, Topology& topology) {
  if (nodes.size() == 1) return "127.0.0.1";
  std::string address = host.env("MASTER_ADDR");
  if (!host.has("MASTER_ADDR") || address == nodes.front()) return nodes.front();
  if (names_another_machine(host, address, nodes.front())) {
    topology.notes.push_back(cat("warning: MASTER_ADDR is ", excerpt(address),
                                 ", which is not the step's first node, so ", nodes.front(), " leads"));
    return nodes.front();
  }
  // A node's name in Slurm need not resolve, so any other MASTER_ADDR is tried first.
  topology.fallback_leader_host = nodes.front();
  return address;
}

// Where srun has given each task its own cores or GPUs, they must not be divided again.
void note_binding(const kit::Host& host, const NodePlace& place, Topology& topology) {
  if (place.local_count == 1) return;
  const auto machine = [&](const char* key) { return parse_integer(host.request(key)).value_or(0); };
  const std::int64_t cpus = parse_integer(host.env("SLURM_CPUS_PER_TASK")).value_or(0);
  if (cpus > 0 && machine("machine/cpus") > 0)
    topology.variables["OMP_NUM_THREADS"] = cat(std::min(cpus, machine("machine/cpus")));

  const bool binds_gpus = host.has("SLURM_GPUS_PER_TASK") || host.has("SLURM_NTASKS_PER_GPU") ||
                          contains(host.env("SLURM_TRES_PER_TASK"), "gpu") || host.has("SLURM_GPU_BIND") ||
                          contains(host.env("SLURM_TRES_BIND"), "gpu");
  const std::int64_t gpus = machine("machine/gpus");
  if (binds_gpus && gpus > 0 && gpus < place.local_count) topology.device = static_cast<int>(place.local_index % gpus);
}

// A batch script may still export what it exported for torchrun. Such a WORLD_SIZE comes without a RANK, or it counts
// the GPUs of a task that has the job to itself.
bool has_ranks_by_hand(const kit::Host& host) {
  if (!host.has("WORLD_SIZE") || !host.has("RANK")) return false;
  const bool has_one_node = !host.has("SLURM_JOB_NUM_NODES") || host.env("SLURM_JOB_NUM_NODES") == "1";
  const bool counts_gpus = host.env("RANK") == "0" && host.env("WORLD_SIZE") == host.request("machine/gpus");
  return !(is_step(host) && has_one_node && counts_gpus);
}

Topology in_a_step(const kit::Host& host) {
  if (host.integer("SLURM_HET_SIZE", 1, max_replicas).value_or(1) > 1)
    throw input_error("SLURM_HET_SIZE is ", host.env("SLURM_HET_SIZE"), ", but heterogeneous jobs are not supported");
  const Strings nodes = slurm::expand_hosts("SLURM_STEP_NODELIST", host.env("SLURM_STEP_NODELIST"));
  const std::vector<int> tasks = read_tasks_per_node(host, static_cast<int>(nodes.size()));

  Topology topology{.job_id = cat(host.env("SLURM_JOB_ID"), '.', host.env("SLURM_STEP_ID"))};
  topology.counts.trainer = std::accumulate(tasks.begin(), tasks.end(), 0);
  topology.replica.index = required_integer(host, "SLURM_PROCID", 0, topology.counts.trainer - 1);
  const NodePlace place = read_node_place(host, topology.replica.index, tasks);
  topology.node = place;
  // Under the arbitrary distribution task 0 may be on any node, and the others are not told which. So the replicas
  // are numbered node by node instead, which puts the leader on the first.
  if (host.env("SLURM_DISTRIBUTION").starts_with("arbitrary")) {
    const int tasks_on_earlier_nodes = std::accumulate(tasks.begin(), tasks.begin() + place.index, 0);
    topology.replica.index = tasks_on_earlier_nodes + place.local_index;
  }
  const int port = kit::read_master_port(host, kit::port_for_job(topology.job_id));
  topology.leader = parse_endpoint("the first node", leader_host(host, nodes, topology), port);
  note_binding(host, place, topology);
  topology.habits.replicas_setting = "srun's --ntasks-per-node";
  return topology;
}

struct Slurm {
  static constexpr const char* name = "slurm";
  static constexpr const char* summary = "Slurm: srun, with one task on each node or several";

  // Slurm's variables are inherited by whatever runs inside the job. They describe this process only if no other
  // launcher has started it since, and if the user has not arranged the replicas by hand.
  static int score(const kit::Host& host) {
    const bool under_other_launcher =
        host.has("OMPI_COMM_WORLD_SIZE") || host.has("MPI_LOCALNRANKS") || host.has("TORCHELASTIC_RUN_ID");
    const bool several_tasks = is_step(host) && host.env(task_count_variable(host)) != "1";
    const bool arranged_by_hand =
        !several_tasks && (has_ranks_by_hand(host) || host.has("TF_CONFIG") || host.has("CLUSTER_SPEC"));
    if (!host.has("SLURM_JOB_ID") || under_other_launcher || arranged_by_hand) return MUSTER_SCORE_DECLINE;
    return MUSTER_SCORE_MATCH - 1;  // A cloud's own plugin wins over this one.
  }

  static Topology describe(const kit::Host& host) {
    Topology topology = is_step(host) && !is_typed_into_a_step(host) ? in_a_step(host) : outside_a_step(host);
    slurm::add_habits(host, topology);
    return topology;
  }

  static std::vector<kit::EmulatedReplica> emulate(const kit::JobShape& shape) {
    if (shape.ps + shape.evaluators > 0 || !shape.distribution.empty())
      throw usage_error("Slurm has no roles and no distributions");
    const std::string list = shape.isolated ? cat("node-[0-", shape.nodes - 1, ']') : join(shape.hosts, ",");
    std::string counts = cat(shape.replicas_per_node);
    if (shape.nodes > 1) counts += cat("(x", shape.nodes, ')');
    const auto batch_job = shape.settings.find("job_id");
    const bool is_batch = batch_job != shape.settings.end();
    std::vector<kit::EmulatedReplica> replicas;
    for (const Replica replica : shape.replicas()) {
      const int node = shape.machine_of(replica);
      StringMap env = {{"SLURM_CLUSTER_NAME", slurm::emulated_cluster},
                       {"SLURM_JOB_ID", is_batch ? batch_job->second : shape.job_id.substr(shape.job_id.size() / 2)},
                       {"SLURM_STEP_ID", "0"},
                       {"SLURM_JOB_NODELIST", list},
                       {"SLURM_STEP_NODELIST", list},
                       {"SLURM_JOB_NUM_NODES", cat(shape.nodes)},
                       {"SLURM_STEP_NUM_NODES", cat(shape.nodes)},
                       {"SLURM_NTASKS", cat(shape.trainers())},
                       {"SLURM_STEP_NUM_TASKS", cat(shape.trainers())},
                       {"SLURM_TASKS_PER_NODE", counts},
                       {"SLURM_STEP_TASKS_PER_NODE", counts},
                       {"SLURM_PROCID", cat(replica.index)},
                       {"SLURM_NODEID", cat(node)},
                       {"SLURM_LOCALID", cat(replica.index % shape.replicas_per_node)}};
      if (is_batch) env.insert({{"ENVIRONMENT", "BATCH"}, {"SLURM_SUBMIT_DIR", shape.settings.at("submit_folder")}});
      // Slurm does not set this. On a shared network it steers the job to a port that is known to be free.
      if (!shape.isolated) env["MASTER_PORT"] = cat(shape.ports.front());
      replicas.push_back(
          {.name = cat("task-", replica.index), .machine = node, .env = env, .host_name = cat("node-", node)});
    }
    return replicas;
  }

  static constexpr auto recognises = slurm::recognises;
  static constexpr auto read_job = slurm::read_job;
};

}  // namespace
}  // namespace muster

MUSTER_PLUGIN(muster::Slurm)
