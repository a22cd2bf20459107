#include "batch_script.hpp"

#include <ranges>

#include "muster/kit/muster_call.hpp"

namespace muster::slurm {
namespace {

constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";

bool is_program(const std::string& word, std::string_view name) { return word.substr(word.rfind('/') + 1) == name; }
bool is_srun(const std::string& word) { return is_program(word, "srun"); }

bool may_train(const Strings& command) {
  const std::string text = join(command, " ");
  return contains(text, "python") || contains(text, ".py");
}

// The script as it is meant, with an error for each way in which sbatch would refuse its form.
std::string mended(std::string script, Places& places) {
  const kit::Field start = places.at("the script", 1);
  if (script.starts_with(byte_order_mark)) {
    start.error_in_cloud_only("begins with a byte order mark, which sbatch refuses", "save it as UTF-8 without one");
    script.erase(0, byte_order_mark.size());
  }
  if (contains(script, "\r\n")) {
    start.error_in_cloud_only("has Windows line ends, which sbatch refuses",
                              "save it with Unix ones, as dos2unix does");
    std::erase(script, '\r');
  }
  if (const std::size_t at = script.find("#SBATCH\u00A0"); at != std::string::npos) {
    const auto line = static_cast<int>(std::ranges::count(script.substr(0, at), '\n')) + 1;
    places.at("#SBATCH", line).error_in_cloud_only("is followed by a no-break space", "type an ordinary one");
  }
  if (!script.starts_with("#!")) start.error_in_cloud_only("does not begin with #!", "make #!/bin/bash its first line");
  return script;
}

// What sbatch would set, as far as the script tells.
StringMap known_variables(const Shape& job) {
  StringMap known = {{"SLURM_NNODES", cat(job.nodes)}, {"SLURM_JOB_NUM_NODES", cat(job.nodes)}};
  known["SLURM_PROCID"] = known["SLURM_NODEID"] = "0";
  if (job.gpus_per_node > 0) known["SLURM_GPUS_ON_NODE"] = cat(job.gpus_per_node);
  return known;
}

kit::JobFile job_of(const Shape& shape, const Strings& command, const std::string& place) {
  kit::JobFile job{.nodes = shape.nodes, .replicas_per_node = shape.tasks_per_node()};
  job.groups = {{.replicas = job.nodes * job.replicas_per_node, .command = command, .place = place}};
  return job;
}

// Muster corrects a launcher's numbers. Without it they must fit by themselves.
void check_launcher(const Strings& command, const Shape& shape, bool are_nodes_fixed, const kit::Field& place) {
  constexpr const char* cure = "make the two equal, or put `muster run --` before the launcher";
  const Strings words = split(join(command, " "), " \t\n=");
  const auto value_of = [&](const Strings& spellings) {
    const auto flag = std::ranges::find_first_of(words, spellings);
    return words.end() - flag > 1 ? flag[1] : "";
  };
  const std::string nodes = value_of({"--nnodes", "--num_machines"});
  if (are_nodes_fixed && parse_integer(nodes).value_or(shape.nodes) != shape.nodes)
    place.error_in_cloud_only(cat("has a launcher for ", nodes, " nodes, but the step has ", shape.nodes), cure);

  if (shape.nodes > 1 && value_of({"--node_rank", "--node-rank", "--machine_rank"}) == "0" &&
      value_of({"--rdzv_backend", "--rdzv-backend"}) != "c10d") {
    place.error_in_cloud_only("gives every node the rank 0, since the script's own shell fills in $SLURM_PROCID",
                              "put `muster run --` before the launcher");
  }

  const std::optional<std::int64_t> workers = parse_integer(value_of({"--nproc_per_node", "--nproc-per-node"}));
  if (workers && shape.gpus_per_node > 0 && *workers != shape.gpus_per_node) {
    const std::string message = cat("starts ", *workers, " workers for the ", shape.gpus_per_node, " GPUs on a node");
    if (*workers > shape.gpus_per_node) {
      place.error_in_cloud_only(message, cure);
    } else {
      place.warn(message, cure);
    }
  }
  const bool has_torchrun = std::ranges::any_of(words, [](const auto& word) { return is_program(word, "torchrun"); });
  if (has_torchrun && shape.nodes > 1 && nodes.empty() && !contains(join(command, " "), "$")) {
    place.error_in_cloud_only(
        cat("runs torchrun without --nnodes, so each of the ", shape.nodes, " nodes trains alone"),
        "put `muster run --` before it");
  }
}

class StepReader {
 public:
  StepReader(const Options& job, Places& places) : job_(job), places_(places) {}

  kit::JobFile read(const ScriptCommand& srun) {
    const Options own = read_options(Program::srun, {srun.words.begin() + 1, srun.words.end()}, srun.line);
    const kit::Field place = places_.at("srun", srun.line);
    const Shape shape = shape_of(job_, own);
    const Shape whole = shape_of(job_);
    if (own.rest.empty()) place.error("has no command", "write it on the same line, or end the line with \\");
    if (shape.nodes > whole.nodes && job_.fixes_nodes())
      place.error(cat("asks for ", shape.nodes, " nodes, but the job has ", whole.nodes), "leave that to the job");
    kit::JobFile step = job_of(shape, own.rest, place.place());
    step.distribution_place = place_of_tasks(own, srun.line).place();
    const std::optional<kit::MusterCall> call = kit::MusterCall::in(step.groups.front());
    // A step that only prepares something need not use the GPUs.
    if (call || (shape.tasks >= whole.tasks && may_train(own.rest))) step.groups.front().gpus = shape.gpus_per_node;
    if (call) {
      check_recovery(*call, own, place);
    } else {
      check_launcher(own.rest, shape, job_.fixes_nodes() || own.fixes_nodes(), place);
    }
    return step;
  }

 private:
  // It has the name of the cure, and the line of whichever option decides.
  kit::Field place_of_tasks(const Options& own, int line) {
    for (const Options* options : {&job_, &own}) {
      for (const char* name : {"ntasks", "ntasks-per-node"}) {
        if (const Option* option = options->find(name)) line = option->line;
      }
    }
    return places_.at("--ntasks-per-node", line);
  }

  void check_recovery(const kit::MusterCall& call, const Options& own, const kit::Field& place) const {
    const bool outlives_nodes = own.find("no-kill") != nullptr && job_.find("no-kill") != nullptr;
    if ((call.has("spares") || call.has("min-nodes")) && !outlives_nodes)
      place.warn("is ended by Slurm when a node is lost, whatever Muster does", "give both #SBATCH and srun --no-kill");
    if (!call.has("requeue")) return;
    if (job_.find("no-requeue") != nullptr)
      place.error_in_cloud_only("has --requeue, but the job has --no-requeue", "keep one");
    if (job_.find("open-mode") == nullptr)
      place.warn("has --requeue, and by default Slurm empties the log at each start", "add #SBATCH --open-mode=append");
  }

  const Options& job_;
  Places& places_;
};

bool may_reach_other_nodes(const ScriptCommand& command) {
  const Strings launchers = split("srun mpirun mpiexec mpiexec.hydra ibrun ssh pdsh clush deepspeed horovodrun", " ");
  const Strings words = split(join(command.words, " "), " \t\n()`");
  const bool only_looks = std::ranges::count(words, "hostname") + std::ranges::count(words, "nvidia-smi") > 0;
  if (only_looks && !may_train(words) && !contains(join(words, " "), ".sh")) return false;
  return std::ranges::any_of(words, [&](const std::string& word) {
    return std::ranges::any_of(launchers, [&](const std::string& name) { return is_program(word, name); });
  });
}

// A script runs once, on the first node. Another script that it runs may have the srun, so that is only a warning.
void check_use_of_tasks(const std::vector<ScriptCommand>& commands, const Shape& job, Places& places) {
  if (job.tasks == 1 || std::ranges::any_of(commands, may_reach_other_nodes)) return;
  const auto trains = [](const ScriptCommand& command) {
    const std::string program = command.words.front().substr(command.words.front().rfind('/') + 1);
    return program.starts_with("python") || program == "muster" || program == "torchrun" || program == "accelerate";
  };
  const auto backwards = std::views::reverse(commands);
  const auto last = std::ranges::find_if(backwards, trains);
  const std::string unused = job.nodes > 1 ? cat(job.nodes, " nodes") : cat(job.tasks, " tasks");
  const std::string message = cat("has no srun, so it runs on only one of the job's ", unused);
  const auto runs_script = [](const ScriptCommand& command) {
    return std::ranges::any_of(command.words, [](const std::string& word) { return word.ends_with(".sh"); });
  };
  if (last == backwards.end() || std::ranges::any_of(backwards.begin(), last, runs_script)) {
    places.at("the script", 1).warn(message, "put srun before the command that trains");
  } else if (job.nodes > 1) {
    places.at(last->words.front(), last->line).error_in_cloud_only(message, "put srun before it");
  } else if (last->words.front().starts_with("python")) {
    places.at(last->words.front(), last->line).warn(message, "put srun before it");
  }
}

// The stand-in for srun asks for one step, with its words as the shell has expanded them.
kit::JobFile one_step(const Options& job, const kit::Rehearsal& rehearsal) {
  const Strings& srun = rehearsal.entrypoint;
  const Options own = read_options(Program::srun, {srun.begin() + 1, srun.end()}, 1);
  const Shape shape = shape_of(job, own);
  kit::JobFile step = job_of(shape, own.rest, "srun");
  step.distribution_place = "--ntasks-per-node";
  if (shape.tasks % shape.nodes != 0)
    step.notes.push_back(cat("the ", shape.tasks, " tasks are rehearsed as ", shape.tasks_per_node(), " on each node"));
  if (const Option* id = own.find("jobid"))
    step.settings = {{"job_id", id->value}, {"submit_folder", rehearsal.current_folder}};
  return step;
}

}  // namespace

bool recognises(const kit::Field& file) {
  const std::string& name = file.json()["file_name"].text();
  const std::string& script = file.json()["shell_script"].text();
  return name.ends_with(".sbatch") || name.ends_with(".slurm") || !directives_of(script).empty();
}

kit::JobFile read_job(const kit::Field& file, const kit::Rehearsal& rehearsal) {
  kit::JobFile job;
  if (!file["shell_script"]) {
    file.error("is no batch script", "give the script that you would pass to sbatch");
    return job;
  }
  const bool is_one_step = !rehearsal.entrypoint.empty() && is_srun(rehearsal.entrypoint.front());
  // The script's problems have been told before it began.
  std::vector<kit::Problem> told;
  const kit::Field checked = is_one_step ? kit::Field(file.json(), told) : file;
  Places places(checked, job);
  const std::string script = mended(file["shell_script"].text(), places);
  const Options options = read_directives(directives_of(script), places);
  if (is_one_step) return one_step(options, rehearsal);

  add_rehearsal(script, options, rehearsal, job);
  const std::string first_line = script.substr(0, script.find('\n'));
  if (first_line.starts_with("#!") && !contains(first_line, "sh")) return job;
  const Shape shape = shape_of(options);
  const std::vector<ScriptCommand> commands = commands_of(script, known_variables(shape));
  check_use_of_tasks(commands, shape, places);
  StepReader steps(options, places);
  for (const ScriptCommand& command : commands) {
    if (is_srun(command.words.front())) job.steps.push_back(steps.read(command));
    if (is_program(command.words.front(), "muster"))
      job.steps.push_back(job_of({}, command.words, places.at("muster", command.line).place()));
  }
  return job;
}

}  // namespace muster::slurm
