#include <limits>

#include "base/library.hpp"
#include "cli/commands.hpp"
#include "cli/shared_options.hpp"
#include "process/init.hpp"
#include "train/trainer.hpp"

namespace muster::cli {
namespace {

constexpr int largest = std::numeric_limits<int>::max();
constexpr int widest_layer = 1 << 20;
constexpr std::size_t most_layers = 100;

// "512,256", and also as Python prints it: "[512, 256]". An empty list makes a linear model.
std::vector<int> read_widths(const std::string& text) {
  std::vector<int> widths;
  for (const std::string& width : split(text, ",[]() "))
    widths.push_back(read_integer("a width in --hidden", width, 1, widest_layer));
  if (widths.size() > most_layers)
    throw usage_error("--hidden has ", widths.size(), " layers; expected at most ", most_layers);
  return widths;
}

train::Settings read_settings(const Arguments& arguments) {
  if (!arguments.rest().empty())
    throw usage_error("unexpected argument ", excerpt(arguments.rest().front()), "; `muster train` takes only options");
  train::Settings settings;
  settings.data = arguments.text("data");
  if (settings.data.empty()) throw usage_error("--data is missing; expected a folder of IDX files");
  settings.output = arguments.text("output", arguments.text("job-dir"));
  settings.checkpoint_dir = arguments.text("checkpoint-dir");
  if (arguments.has("hidden")) settings.hidden = read_widths(arguments.text("hidden"));
  settings.epochs = arguments.integer("epochs", settings.epochs, 1, 1'000'000);
  settings.batch_size = arguments.integer("batch-size", settings.batch_size, 1, 1 << 24);
  settings.learning_rate = arguments.positive_number("learning-rate", settings.learning_rate);
  settings.seed = arguments.integer("seed", settings.seed, 0, largest);
  settings.checkpoint_every = arguments.duration("checkpoint-every", settings.checkpoint_every);
  const std::string device = arguments.one_of("device", {"auto", "cpu", "cuda"});
  if (device != "auto") settings.device = device == "cpu" ? DeviceChoice::cpu : DeviceChoice::cuda;
  return settings;
}

// The replica starts this same command as its workers.
int launch_workers(const Invocation& invocation) {
  block_supervised_signals();
  // The options themselves may be in the platform's encoding, so only those that choose the plugin are read at first.
  const Arguments before_decoding(platform_options(), invocation.words, invocation.env, Arguments::Words::ignored);
  Topology topology = describe_replica(before_decoding, invocation.env, invocation.words);
  const Arguments arguments(invocation.options, topology.args, invocation.env);
  const train::Settings settings = read_settings(arguments);
  JobOptions options = read_job_options(arguments);
  if (topology.replica.is_trainer()) options.results_dir = resolve_paths(settings, topology).output;
  options.uses_gpus = settings.device != DeviceChoice::cpu;
  options.stages = {{own_executable(), "train"}};
  options.stages[0].insert(options.stages[0].end(), topology.args.begin(), topology.args.end());
  return launch(arguments, JobSetup(std::move(topology), std::move(options), invocation.env));
}

int run(const Invocation& invocation) {
  if (!Worker::available()) return launch_workers(invocation);
  const train::Settings settings = read_settings(invocation.parse());
  Worker worker;
  return train::train(worker, settings);
}

}  // namespace

Subcommand train_command() {
  const Options own = {
      {"data", "PATH", "a folder of IDX files named as MNIST's are, gzipped or not"},
      {"hidden", "N,N,...", "the hidden layers' widths (default 512,256)"},
      {"epochs", "N", "passes over the data (default 3)"},
      {"batch-size", "N", "rows in a step, over all ranks (default 256)"},
      {"learning-rate", "X", "AdamW's (default 0.001)"},
      {"seed", "N", "of the weights and the shuffling (default 0)"},
      {"device", "NAME", "auto (default), cpu or cuda"},
      {"output", "DIR", "for the model and metrics (default: the platform's model folder, else outputs)"},
      {"job-dir", "DIR", "AI Platform's name for --output"},
      {"checkpoint-dir", "DIR", "default: the platform's checkpoint folder, else checkpoints in --output"},
      {"checkpoint-every", "TIME", "default 1m; it also saves on SIGTERM"},
  };
  return {"train",
          "Train a dense network on all the job's nodes",
          "--data PATH [options]",
          {"muster train --data /usr/share/datasets/fashion-mnist --hidden 512,256 --epochs 3 --output out"},
          own + job_options() + platform_options(),
          run};
}

}  // namespace muster::cli
