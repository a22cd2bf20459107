#include "base/words.hpp"
#include "cli/commands.hpp"
#include "cli/job_options.hpp"
#include "frameworks/catalog.hpp"
#include "process/init.hpp"
#include "topology/channel.hpp"

namespace muster::cli {
namespace {

std::vector<Strings> read_stages(const Arguments& arguments) {
  std::vector<Strings> stages;
  for (const std::string& line : arguments.all("stage")) {
    stages.push_back(split_words(line));
    if (stages.back().empty()) throw usage_error("--stage is empty; expected a command");
  }
  if (stages.empty()) stages.emplace_back();
  return stages;
}

// Such as "torch (default), jax or dask".
std::string framework_choices() {
  Strings names = frameworks::names();
  names.front() += " (default)";
  const std::string last = names.back();
  names.pop_back();
  return cat(join(names, ", "), " or ", last);
}

int run_program(const Invocation& invocation) {
  const Arguments arguments = invocation.parse();
  JobOptions options = read_job_options(arguments);
  options.stages = read_stages(arguments);
  if (invocation.env.contains(channel::path_variable)) {
    throw input_error("this `muster run` was started by another, and would multiply the job; name it in the image's ",
                      "ENTRYPOINT or in the job's command, not in both");
  }
  block_supervised_signals();
  Topology topology = describe_replica(arguments, invocation.env, arguments.rest());
  for (Strings& stage : options.stages) stage.insert(stage.end(), topology.args.begin(), topology.args.end());
  if (options.stages.front().empty())
    throw usage_error("no command to run; expected `muster run [options] -- COMMAND [ARG...]`");
  return launch(arguments, JobSetup(std::move(topology), std::move(options), invocation.env));
}

}  // namespace

Subcommand run_command() {
  const Options own = {
      {"framework", "NAME", framework_choices(), true},
      {"stage", "'COMMAND'", "run stages in order across the cluster; repeatable; what follows -- is appended to each",
       true},
  };
  return {"run",
          "Run a program as this replica's part of a distributed job",
          "[options] -- COMMAND [ARG...]",
          {"muster run -- python train.py --epochs 3", "muster run --framework mpi --procs-per-node 4 -- ./solver",
           "muster run --framework tensorflow --stage 'python pretrain.py' --stage 'python tune.py' -- --seed 1"},
          own + job_options() + platform_options(),
          run_program};
}

}  // namespace muster::cli
