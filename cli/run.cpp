#include "base/words.hpp"
#include "cli/commands.hpp"
#include "cli/job_options.hpp"
#include "process/init.hpp"
#include "topology/channel.hpp"

namespace muster::cli {
namespace {

std::vector<Strings> read_stages(const Arguments& arguments) {
  std::vector<Strings> stages;
  for (const std::string& line : arguments.all("stage")) {
    if (stages.emplace_back(split_words(line)).empty()) throw usage_error("--stage is empty; expected a command");
  }
  if (stages.empty()) stages.emplace_back();
  return stages;
}

int run(const Invocation& invocation) {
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
      {"framework", "NAME", "torch (default), tensorflow, jax, mpi, horovod or dask", true},
      {"stage", "'COMMAND'", "run stages in order across the cluster; repeatable; what follows -- is appended to each",
       true},
  };
  return {"run",
          "Run a program as this replica's part of a distributed job",
          "[options] -- COMMAND [ARG...]",
          {"muster run -- python train.py --epochs 3", "muster run --framework mpi --procs-per-node 4 -- ./solver",
           "muster run --framework tensorflow --stage 'python pretrain.py' --stage 'python tune.py' -- --seed 1"},
          own + job_options() + platform_options(),
          run};
}

}  // namespace muster::cli
