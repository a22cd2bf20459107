// A batch script is rehearsed by running it, since only a shell knows what it does. These programs stand in for
// Slurm's, so that nothing reaches a real cluster.
#include "batch_script.hpp"
#include "muster/kit/shell.hpp"
#include "scheduler.hpp"

namespace muster::slurm {
namespace {

constexpr const char* left_out = R"(#!/bin/sh
echo "muster: the rehearsal leaves out: ${0##*/} $*" >&2
)";

// Scripts ask for the names of their nodes.
constexpr const char* scontrol_stand_in = R"(#!/bin/sh
case "$1 $2" in
  "show hostname"*) echo "${3:-$SLURM_JOB_NODELIST}" | tr , '\n' ;;
  *) echo "muster: the rehearsal leaves out: scontrol $*" >&2 ;;
esac
)";

// They also ask the first node for its address, and an emulated step would put a label before that.
constexpr const char* srun_stand_in = R"(#!/bin/sh
case "$*" in *"hostname -"[iI] | *"hostname --ip-address") exec echo "${SLURM_JOB_NODELIST%%,*}" ;; esac
exec EMULATOR --job "${0%/*}/batch-script" -- srun --jobid "$SLURM_JOB_ID" "$@"
)";

StringMap batch_variables(const Options& options, const kit::Rehearsal& rehearsal) {
  const Shape shape = shape_of(options);
  Strings hosts;
  for (int node = 0; node < shape.nodes; ++node)
    hosts.push_back(rehearsal.isolated ? cat("node-", node) : kit::loopback_address_of(node));
  StringMap env = {{"ENVIRONMENT", "BATCH"},
                   {"SLURM_CLUSTER_NAME", emulated_cluster},
                   {"SLURM_JOB_ID", rehearsal.job_id},
                   {"SLURM_JOBID", rehearsal.job_id},
                   {"SLURM_SUBMIT_DIR", rehearsal.current_folder},
                   {"SLURM_JOB_NODELIST", join(hosts, ",")},
                   {"SLURM_NODELIST", join(hosts, ",")},
                   {"SLURM_JOB_NUM_NODES", cat(shape.nodes)},
                   {"SLURM_NNODES", cat(shape.nodes)},
                   {"SLURM_NTASKS", cat(shape.tasks)},
                   {"SLURM_PROCID", "0"},
                   {"SLURM_NODEID", "0"}};
  if (shape.gpus_per_node > 0) env["SLURM_GPUS_ON_NODE"] = cat(shape.gpus_per_node);
  // Slurm passes these on under their own names.
  for (const char* name : {"job-name", "cpus-per-task", "ntasks-per-node", "gpus-per-node"}) {
    if (const Option* option = options.find(name)) env["SLURM_" + upper(join(split(name, "-"), "_"))] = option->value;
  }
  if (const Option* array = options.find("array")) {
    env["SLURM_ARRAY_JOB_ID"] = rehearsal.job_id;
    env["SLURM_ARRAY_TASK_ID"] = array->value.substr(0, array->value.find_first_of("-,:%"));
  }
  return env;
}

}  // namespace

void add_rehearsal(const std::string& script, const Options& options, const kit::Rehearsal& rehearsal,
                   kit::JobFile& job) {
  Strings emulator;
  for (const std::string& word : rehearsal.emulator) emulator.push_back(kit::shell_quoted(word));
  std::string srun = srun_stand_in;
  constexpr std::string_view placeholder = "EMULATOR";
  srun.replace(srun.find(placeholder), placeholder.size(), join(emulator, " "));
  job.stand_ins = {{"batch-script", script.starts_with("#!") ? script : "#!/bin/bash\n" + script},
                   {"srun", srun},
                   {"scontrol", scontrol_stand_in}};
  for (const char* program : {"module", "ml", "sbatch", "scancel", "squeue"}) job.stand_ins[program] = left_out;

  kit::Group& run =
      job.groups.emplace_back(kit::Group{.command = {"batch-script"}, .env = batch_variables(options, rehearsal)});
  run.command.insert(run.command.end(), rehearsal.entrypoint.begin(), rehearsal.entrypoint.end());
  if (options.find("array") != nullptr) job.notes.emplace_back("only the array's first task is rehearsed");
}

}  // namespace muster::slurm
