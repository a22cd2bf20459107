#include "options.hpp"

#include <ranges>

namespace muster::slurm {
namespace {

// From the manuals of Slurm 25.05. A letter follows its long name, and = marks an option that must have a value.
constexpr std::string_view shared_options =
    "account:A= acctg-freq= bb= bbf= begin:b= chdir:D= cluster-constraint= clusters:M= comment= consolidate-segments "
    "constraint:C= container= container-id= contiguous core-spec:S= cores-per-socket= cpu-freq= cpus-per-gpu= "
    "cpus-per-task:c= deadline= delay-boot= dependency:d= distribution:m= error:e= exclude:x= exclusive export= extra= "
    "extra-node-info:B= gid= gpu-bind= gpu-freq= gpus:G= gpus-per-node= gpus-per-socket= gpus-per-task= gres= "
    "gres-flags= help:h hint= hold:H input:i= job-name:J= licenses:L= mail-type= mail-user= mcs-label= mem= mem-bind= "
    "mem-per-cpu= mem-per-gpu= mincpus= network= nice no-kill:k nodefile:F= nodelist:w= nodes:N= ntasks:n= "
    "ntasks-per-core= ntasks-per-gpu= ntasks-per-node= ntasks-per-socket= oom-kill-step open-mode= output:o= "
    "overcommit:O oversubscribe:s partition:p= power= prefer= priority= profile= propagate qos:q= quiet:Q reboot "
    "reservation= resv-ports segment= signal= sockets-per-node= spread-job spread-segments switches= tasks-per-node= "
    "test-only thread-spec= threads-per-core= time:t= time-min= tmp= tres-bind= tres-per-task= uid= use-min-nodes "
    "verbose:v version:V wckey= ";
constexpr std::string_view sbatch_options =
    "array:a= batch= export-file= get-user-env ignore-pbs kill-on-invalid-dep= no-requeue parsable requeue stepmgr "
    "wait:W wait-all-nodes= wrap=";
// The last few are those of Pyxis, which most clusters with GPUs have.
constexpr std::string_view srun_options =
    "bcast bcast-exclude= compress cpu-bind= cpu_bind= disable-status:X epilog= exact external-launcher het-group= "
    "immediate:I jobid= kill-on-bad-exit:K label:l mpi= msg-timeout= multi-prog no-allocate:Z overlap preserve-env:E "
    "prolog= pty quit-on-interrupt relative:r= send-libs slurmd-debug= task-epilog= task-prolog= threads:T= "
    "unbuffered:u wait:W= container-env= container-image= container-mounts= container-name= container-save= "
    "container-workdir=";

struct Known {
  std::string name;
  std::string letter;
  bool needs_value = false;
};

std::vector<Known> read_table(std::string_view own) {
  std::vector<Known> table;
  for (const std::string& entry : split(cat(shared_options, own), " ")) {
    const Strings parts = split(entry, ":=");
    table.push_back({parts.front(), parts.size() > 1 ? parts[1] : "", entry.ends_with('=')});
  }
  return table;
}

const std::vector<Known>& table_of(Program program) {
  static const std::vector<Known> of_sbatch = read_table(sbatch_options);
  static const std::vector<Known> of_srun = read_table(srun_options);
  return program == Program::sbatch ? of_sbatch : of_srun;
}

// A long option may be cut short, as long as it stays the only one that begins so.
Known find_known(Program program, const std::string& written) {
  const bool is_long = written.starts_with("--");
  const std::string name = written.substr(is_long ? 2 : 1);
  std::vector<Known> fitting;
  for (const Known& known : table_of(program)) {
    if ((is_long ? known.name : known.letter) == name) return known;
    if (is_long && known.name.starts_with(name)) fitting.push_back(known);
  }
  return fitting.size() == 1 ? fitting.front() : Known{};
}

std::optional<int> count_in(std::string_view text) {
  const std::optional<std::int64_t> number = parse_integer(text);
  if (!number || *number < 1 || *number > max_replicas) return std::nullopt;
  return static_cast<int>(*number);
}

// Such as 4 or a100:4, and for --gres gpu:4, gpu:a100:4 or gpu.
std::optional<int> gpus_in(const Options& options, std::string_view name) {
  const Option* const option = options.find(name);
  if (option == nullptr) return std::nullopt;
  for (const std::string& item : split(option->value, ",")) {
    if (name == "gres" && item == "gpu") return 1;
    if (name != "gres" || item.starts_with("gpu:")) return count_in(item.substr(item.rfind(':') + 1));
  }
  return std::nullopt;
}

std::optional<int> gpus_per_node(const Options& options, const Shape& shape) {
  if (const auto gpus = gpus_in(options, "gres")) return gpus;
  if (const auto gpus = gpus_in(options, "gpus-per-node")) return gpus;
  if (const auto gpus = gpus_in(options, "gpus")) return *gpus / shape.nodes;
  return std::nullopt;
}

std::optional<int> tasks_on(const Options& options, int nodes) {
  if (const auto tasks = options.count("ntasks")) return tasks;
  const std::optional<int> per_node = options.count("ntasks-per-node");
  if (!per_node) return std::nullopt;
  return static_cast<int>(std::min<std::int64_t>(std::int64_t{*per_node} * nodes, max_replicas));
}

}  // namespace

const Option* Options::find(std::string_view name) const {
  const auto backwards = all | std::views::reverse;
  const auto found = std::ranges::find(backwards, name, &Option::name);
  return found == backwards.end() ? nullptr : &*found;
}

std::optional<int> Options::count(std::string_view name) const {
  const Option* const option = find(name);
  if (option == nullptr) return std::nullopt;
  return count_in(option->value.substr(0, option->value.find('-')));
}

Options read_options(Program program, const Strings& words, int line) {
  Options options;
  auto word = words.begin();
  for (; word != words.end() && word->size() > 1 && word->starts_with('-') && *word != "--"; ++word) {
    const bool is_long = word->starts_with("--");
    Option option{.written = word->substr(0, is_long ? word->find('=') : 2), .line = line};
    const Known known = find_known(program, option.written);
    option.name = known.name == "tasks-per-node" ? "ntasks-per-node" : known.name;
    if (option.written != *word) {
      option.value = word->substr(option.written.size() + (is_long ? 1 : 0));
    } else if (known.needs_value && word + 1 != words.end()) {
      option.value = *++word;
    } else {
      option.lacks_value = known.needs_value;
    }
    options.all.push_back(option);
  }
  if (word != words.end() && *word == "--") ++word;
  options.rest.assign(word, words.end());
  return options;
}

Strings names_of_options(Program program) {
  Strings names;
  for (const Known& known : table_of(program)) names.push_back("--" + known.name);
  return names;
}

// Without --nodes, Slurm takes as few as the tasks fit on, and only the cluster knows how many those are.
Shape shape_of(const Options& job, const Options& step) {
  const int job_tasks = job.count("ntasks").value_or(1);
  const int job_tasks_per_node = job.count("ntasks-per-node").value_or(job_tasks);
  const int job_nodes = job.count("nodes").value_or((job_tasks + job_tasks_per_node - 1) / job_tasks_per_node);
  const Shape whole{job_nodes, tasks_on(job, job_nodes).value_or(job_nodes)};

  Shape shape{.nodes = step.count("nodes").value_or(job_nodes)};
  shape.tasks = tasks_on(step, shape.nodes).value_or(tasks_on(job, shape.nodes).value_or(shape.nodes));
  shape.nodes = std::min(shape.nodes, shape.tasks);
  const bool has_own_gpus = step.find("gpus-per-task") != nullptr || step.find("ntasks-per-gpu") != nullptr ||
                            job.find("ntasks-per-gpu") != nullptr;
  const bool are_nodes_known = job_tasks == 1 || job.find("nodes") != nullptr || job.find("ntasks-per-node") != nullptr;
  if (are_nodes_known && !has_own_gpus)
    shape.gpus_per_node = gpus_per_node(step, shape).value_or(gpus_per_node(job, whole).value_or(0));
  return shape;
}

}  // namespace muster::slurm
