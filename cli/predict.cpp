#include "base/log.hpp"
#include "cli/commands.hpp"
#include "cli/data_options.hpp"
#include "process/resources.hpp"
#include "trainer/model/predictor.hpp"
#include "worker/backend_instance.hpp"

namespace muster::cli {
namespace {

// OMP_NUM_THREADS may be a list, for nested regions.
int threads_of(const Environment& env) {
  const Strings limits = split(value_of(env, "OMP_NUM_THREADS"), ",");
  if (limits.empty()) return usable_cpus();
  return std::clamp(integer_in("OMP_NUM_THREADS", limits.front(), 0, 1 << 20), 1, usable_cpus());
}

int predict(const Invocation& invocation) {
  const Arguments arguments = invocation.parse();
  if (!arguments.rest().empty() || !arguments.has("model") || !arguments.has("data"))
    throw usage_error("expected `muster predict --model DIR --data PATH [options]`");
  const train::PredictOptions options{.data = arguments.text("data"),
                                      .keep = column_names(arguments, "keep"),
                                      .reading = read_reading_options(arguments),
                                      .top = arguments.integer("top", 0, 1, std::numeric_limits<int>::max()),
                                      .is_exact = arguments.flag("exact")};
  const train::Model model = train::load_model(arguments.text("model"));
  const backend::Options alone{.rank = 0,
                               .world_size = 1,
                               .local_rank = 0,
                               .threads = threads_of(invocation.env),
                               .timeout_ms = Duration(10min).count()};
  Device device(backend::open(read_device(arguments), alone, invocation.env));
  train::predict(device, model, options, print, Log(invocation.env));
  return 0;
}

}  // namespace

Subcommand predict_command() {
  const Options own = {
      {"model", "DIR", "the output of `muster train`"},
      {"data", "PATH", "a file, a folder or a wildcard, with the model's columns in any order"},
      {"keep", "NAME,...", "columns to copy to the output, such as an id"},
      {"top", "K", "list the K likeliest classes, in place of a column for each class"},
      {"exact", "", "write ids and classes as they are, even if a spreadsheet would take them for formulas"},
      device_option(),
  };
  return {"predict",
          "Print a model's predictions and probabilities as CSV",
          "--model DIR --data PATH [options]",
          {"muster predict --model out --data new.csv --keep id > predictions.csv"},
          own + reading_options(),
          predict};
}

}  // namespace muster::cli
