#include "scheduler.hpp"

namespace muster::slurm {
namespace {

// A job that has been cancelled meanwhile must stay so.
constexpr const char* may_requeue_script = R"sh(
state=$(squeue --noheader --states all --job "$1" --format '%T %r') || exit
case $state in RUNNING* | *TimeLimit) echo yes ;; esac
)sh";

// Its arguments are the job and the nodes to avoid. Slurm lets only a waiting job change its nodes, and replaces the
// list that the job has.
constexpr const char* requeue_script = R"sh(
avoided=$(squeue --noheader --states all --job "$1" --format %x) || exit
scontrol requeue "$1" || exit
[ -z "$2" ] || scontrol update JobId="$1" ExcNodeList="${avoided:+$avoided,}$2"
)sh";

// From a line such as `KillWait=60  # seconds`, in capitals.
std::string setting_in(const std::string& configuration, const std::string& name) {
  for (const std::string& line : split(upper(configuration), "\n")) {
    const Strings words = split(line.substr(0, line.find('#')), " \t=");
    if (words.size() > 1 && words[0] == upper(name)) return words[1];
  }
  return "";
}

// With cgroups, Slurm signals only the tasks themselves, unless it has been told otherwise.
bool may_signal_every_process(const kit::Host& host, const std::string& path) {
  const std::optional<std::string> configuration = host.file(path);
  if (!configuration) return !contains(host.file("/proc/self/cgroup").value_or(""), "/step_");
  const std::string of_cgroups = host.file(path.substr(0, path.rfind('/') + 1) + "cgroup.conf").value_or("");
  return setting_in(*configuration, "ProctrackType").ends_with("LINUXPROC") ||
         setting_in(of_cgroups, "SignalChildrenProcesses") == "YES";
}

// While a job is being stopped its state is always COMPLETING, so the other fields tell why:
//
//   JobState=COMPLETING Reason=TimeLimit Requeue=1 Restarts=0 PreemptTime=None
std::vector<StopCause> stop_causes(int restarts) {
  return {{" Reason=TimeLimit ", "it has reached its time limit in Slurm"},
          {" Reason=NodeDown ", "Slurm has lost one of its nodes"},
          {" PreemptTime=2", "Slurm has preempted it"},
          {cat(" Restarts=", restarts + 1, ' '), "Slurm has requeued it"},
          {" JobState=COMPLETING ", "it was cancelled, as by scancel"}};
}

void add_real_scheduler(const kit::Host& host, bool is_batch, Topology& topology) {
  // The id of an array's last task is also that of the whole array.
  std::string job = host.env("SLURM_JOB_ID");
  if (host.has("SLURM_ARRAY_TASK_ID") && host.has("SLURM_ARRAY_JOB_ID"))
    job = cat(host.env("SLURM_ARRAY_JOB_ID"), '_', host.env("SLURM_ARRAY_TASK_ID"));
  const std::string path = host.has("SLURM_CONF") ? host.env("SLURM_CONF") : "/etc/slurm/slurm.conf";
  Habits& habits = topology.habits;
  const std::int64_t kill_wait = parse_integer(setting_in(host.file(path).value_or(""), "KillWait")).value_or(0);
  habits.grace_seconds =
      static_cast<int>(std::clamp<std::int64_t>(kill_wait, habits.grace_seconds, longest_grace_seconds));

  Scheduler& scheduler = habits.scheduler;
  // In a shell that somebody types into, a signal may just as well be theirs.
  scheduler.signals_whole_job = is_batch || (host.has("SLURM_STEP_NODELIST") && !host.has("SLURM_PTY_PORT"));
  scheduler.may_signal_every_process = may_signal_every_process(host, path);
  scheduler.has_munge = true;
  scheduler.end_time = parse_integer(host.env("SLURM_JOB_END_TIME")).value_or(0);
  scheduler.end_time_command = {"env", "SLURM_TIME_FORMAT=%s", "squeue", "--noheader", "--job", job, "--format", "%e"};
  scheduler.state_command = {"env", "SLURM_TIME_FORMAT=standard", "scontrol", "--oneliner", "show", "job", job};
  scheduler.stop_causes = stop_causes(topology.restarts);
  if (!is_batch) return;
  scheduler.may_requeue_command = {"sh", "-c", may_requeue_script, "sh", job};
  scheduler.requeue_command = {"sh", "-c", requeue_script, "sh", job};
}

}  // namespace

void add_habits(const kit::Host& host, Topology& topology) {
  // Under `sbatch --export=NONE`, a step inherits only Slurm's own variables.
  const bool is_batch = host.env("ENVIRONMENT") == "BATCH" || host.env("SLURM_EXPORT_ENV") == "NONE";
  if (is_batch && host.has("SLURM_SUBMIT_DIR"))
    topology.dirs.logs = cat(host.env("SLURM_SUBMIT_DIR"), "/muster-", host.env("SLURM_JOB_ID"));
  topology.restarts = host.integer("SLURM_RESTART_COUNT", 0, max_replicas).value_or(0);
  topology.host_name = host.env("SLURMD_NODENAME");
  Habits& habits = topology.habits;
  habits.is_grace_known = false;
  habits.survival_setting = "both `sbatch --no-kill` and `srun --no-kill`";
  habits.scheduler.shares_log = true;
  if (host.env("SLURM_CLUSTER_NAME") != emulated_cluster) add_real_scheduler(host, is_batch, topology);
}

}  // namespace muster::slurm
