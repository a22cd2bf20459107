#include <limits>

#include "cli/commands.hpp"
#include "cli/data_options.hpp"
#include "cli/job_options.hpp"
#include "cli/launcher.hpp"
#include "trainer/loop/trainer.hpp"

namespace muster::cli {
namespace {

constexpr int largest = std::numeric_limits<int>::max();
constexpr int widest_layer = 1 << 20;
constexpr std::size_t most_layers = 100;

Strings model_names() { return {"mlp", "tabular"}; }
Strings task_names() { return {"auto", "classification", "regression"}; }
Strings schedule_names() { return {"constant", "cosine"}; }
Strings optimizer_names() { return {"adamw", "sgd"}; }
Strings precision_names() { return {"fp32", "tf32", "bf16"}; }

// "512,256", and also as Python prints it: "[512, 256]". An empty list makes a linear model.
std::vector<int> read_widths(const std::string& text) {
  std::vector<int> widths;
  for (const std::string& width : split(text, ",[]() "))
    widths.push_back(read_integer("a width in --hidden", width, 1, widest_layer));
  if (widths.size() > most_layers)
    throw usage_error("--hidden has ", widths.size(), " layers; expected at most ", most_layers);
  return widths;
}

train::DataOptions read_data_options(const Arguments& arguments, train::DataOptions options) {
  constexpr int most_categories = 65536;
  const Strings tasks = task_names();
  options.data = arguments.text("data");
  options.validation = arguments.text("validation");
  options.label = arguments.text("label");
  options.holdout = arguments.number("holdout", options.holdout, 1e-6, 0.5);
  options.task = static_cast<train::Task>(std::ranges::find(tasks, arguments.one_of("task", tasks)) - tasks.begin());
  options.drop = column_names(arguments, "drop");
  options.categorical = column_names(arguments, "categorical");
  options.not_missing = arguments.all("not-missing");
  options.max_categories = arguments.integer("max-categories", options.max_categories, 1, most_categories);
  options.reading = read_reading_options(arguments);
  return options;
}

train::Schedule read_schedule(const Arguments& arguments, train::Schedule schedule) {
  const auto read = [&](const char* option, float& value, double low, double high) {
    value = static_cast<float>(arguments.number(option, value, low, high));
  };
  schedule.warmup_steps = arguments.integer("warmup-steps", 0, 0, largest);
  if (arguments.has("schedule")) schedule.cosine = arguments.one_of("schedule", schedule_names()) == "cosine";
  if (arguments.one_of("optimizer", optimizer_names()) == "sgd") {
    Sgd sgd;
    read("momentum", sgd.momentum, 0, 0.9999);
    schedule.optimizer = sgd;
  } else if (arguments.has("momentum")) {
    throw OptionError({"momentum", "--momentum needs --optimizer sgd", "", {"optimizer"}});
  }
  std::visit(
      [&](auto& optimizer) {
        read("learning-rate", optimizer.learning_rate, 1e-30, 1e30);
        read("weight-decay", optimizer.weight_decay, 0, 1000);
      },
      schedule.optimizer);
  return schedule;
}

train::Settings read_settings(const Arguments& arguments, train::Defaults defaults = {}) {
  const Strings precisions = precision_names();
  const bool is_tabular = arguments.one_of("model", model_names()) == "tabular";
  if (arguments.has("model")) defaults.model = is_tabular ? train::ModelKind::tabular : train::ModelKind::mlp;
  train::Settings settings = train::default_settings(defaults);
  settings.data = read_data_options(arguments, settings.data);
  settings.output = arguments.text("output", arguments.text("job-dir"));
  settings.checkpoint_dir = arguments.text("checkpoint-dir");
  if (arguments.has("hidden")) settings.open.hidden = false;
  if (arguments.has("epochs")) settings.open.epochs = false;
  if (arguments.has("warmup-steps")) settings.open.warmup_steps = false;
  if (arguments.has("patience")) settings.open.patience = false;
  if (arguments.has("hidden")) settings.hidden = arguments.parse("hidden", read_widths);
  settings.epochs = arguments.integer("epochs", settings.epochs, 1, 1'000'000);
  settings.batch_size = arguments.integer("batch-size", settings.batch_size, 1, 1 << 24);
  settings.schedule = read_schedule(arguments, settings.schedule);
  settings.patience = arguments.integer("patience", settings.patience, 0, largest);
  settings.seed = arguments.integer("seed", settings.seed, 0, largest);
  settings.device = read_device(arguments);
  settings.precision = static_cast<backend::Precision>(
      std::ranges::find(precisions, arguments.one_of("precision", precisions)) - precisions.begin());
  settings.checkpoint_every = arguments.duration("checkpoint-every", settings.checkpoint_every);
  return settings;
}

void check_train_options(const Arguments& arguments) {
  read_job_options(arguments);
  read_settings(arguments);
  read_platform_options(arguments).require_place();
}

int run_train(const Invocation& invocation) {
  if (!Worker::available()) {
    return launch_self("train", invocation,
                       [](const Arguments& arguments, const Topology& topology, JobOptions& options) {
                         const train::Settings settings = read_settings(arguments);
                         if (topology.replica.is_trainer())
                           options.results_dir = with_real_paths(settings, topology).output;
                         options.uses_gpus = settings.device != DeviceChoice::cpu;
                       });
  }
  const Arguments arguments = invocation.parse();
  read_settings(arguments);
  refuse_if_under_launcher("train", invocation.env);
  Worker worker;
  return train::train(worker, [&](train::Defaults defaults) { return read_settings(arguments, defaults); });
}

}  // namespace

Subcommand train_command() {
  const Options own = {
      {"data", "PATH", "CSV, TSV, Parquet, .npy or IDX: a file, a folder, a wildcard, or a platform input's name"},
      {.name = "model",
       .value = "NAME",
       .help = "tabular (default for tables), which chooses its own settings, or mlp (for images), whose defaults are "
               "below",
       .choices = model_names()},
      {"label", "NAME", "the column to predict (default: `label` or `target`; without names, the last)"},
      {.name = "task",
       .value = "NAME",
       .help = "auto (default), classification or regression",
       .choices = task_names()},
      {"drop", "NAME,...", "columns to leave out"},
      {"categorical", "NAME,...", "columns whose numbers are categories"},
      {"not-missing", "TEXT", "a text such as NA that is a class, and no gap; repeatable"},
      {"max-categories", "N", "the commonest are kept, and the rest share one (default 100)"},
      {"validation", "PATH", "held-out data; without it,"},
      {"holdout", "SHARE", "this share of --data (default 0.1)"},
      {"hidden", "N,N,...", "the hidden layers' widths (default 512,256)"},
      {"epochs", "N", "passes over the data (default 3)"},
      {"patience", "N", "stop after N epochs without doing better on the held-out rows, and keep the best"},
      {"batch-size", "N", "rows in a step, over all ranks (default 256, and 128 for tabular)"},
      {.name = "optimizer", .value = "NAME", .help = "adamw (default) or sgd", .choices = optimizer_names()},
      {"learning-rate", "X", "default 0.001, and 0.01 for sgd"},
      {"weight-decay", "X", "default 0.01, and 0 for sgd"},
      {"momentum", "X", "of sgd (default 0.9)"},
      {"warmup-steps", "N", "over which the learning rate rises (default 0)"},
      {.name = "schedule",
       .value = "NAME",
       .help = "after that, constant (default) or cosine",
       .choices = schedule_names()},
      {"seed", "N", "of the weights and the shuffling (default 0)"},
      device_option(),
      {.name = "precision",
       .value = "NAME",
       .help = "fp32 (default), bf16 where the device has it, or on a GPU tf32",
       .choices = precision_names()},
      {"output", "DIR", "for the model and metrics (default: the platform's model folder, else outputs)"},
      {"job-dir", "DIR", "AI Platform's name for --output"},
      {"checkpoint-every", "TIME", "default 1m, and on SIGTERM; to --checkpoint-dir, else checkpoints in --output"},
  };
  return {"train",
          "Train a network on all the job's nodes",
          "--data PATH [options]",
          {"muster train --data sales.csv --label churned --drop id --output out",
           "muster train --data /usr/share/datasets/fashion-mnist --hidden 512,256 --epochs 3 --output out"},
          with_variables(own + reading_options()) + job_options() + platform_options(),
          run_train,
          {},
          check_train_options};
}

}  // namespace muster::cli
