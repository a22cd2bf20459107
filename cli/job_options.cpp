#include "cli/job_options.hpp"

#include "base/library.hpp"
#include "cli/recovery_options.hpp"
#include "frameworks/catalog.hpp"
#include "process/init.hpp"
#include "report/failure_report.hpp"
#include "sinks/metric_sinks.hpp"

namespace muster::cli {
namespace {

constexpr int most_restarts = 100000;

Strings log_levels() { return {"info", "debug", "warning", "error"}; }

std::optional<Duration> read_hang_timeout(const Arguments& arguments) {
  const std::string word = upper(std::string(trim(arguments.text("hang-timeout"))));
  if (!arguments.has("hang-timeout") || word == "AUTO") return std::nullopt;
  return word == "OFF" ? 0s : arguments.duration("hang-timeout", 0s);
}

// As with other exporters, ":9090" means all addresses.
Endpoint prometheus_address(const std::string& text) {
  std::string address = text;
  if (text.starts_with(':')) address = "0.0.0.0" + text;
  if (!contains(text, ":")) address = "127.0.0.1:" + text;
  try {
    return parse_endpoint("--prometheus", address);
  } catch (const Error&) {
    throw usage_error("--prometheus is ", excerpt(text), "; expected PORT or HOST:PORT, with a port from 1 to ",
                      max_port);
  }
}

}  // namespace

Option log_level_option() {
  return {"log-level", "LEVEL", "of Muster's own messages: debug, info (default), warning or error", true,
          log_levels()};
}

Log::Level read_log_level(const Arguments& arguments) {
  const std::string level = arguments.one_of("log-level", log_levels());
  if (level == "debug") return Log::Level::debug;
  if (level == "warning") return Log::Level::warning;
  if (level == "error") return Log::Level::error;
  return Log::Level::info;
}

Options job_options() {
  const Options own = {
      {"procs-per-node", "N", "workers on this node; by default one for each GPU, or one", true},
      {"max-restarts", "N", "restart the whole job up to N times after a failure (default 0)", true},
      {"join-timeout", "TIME", "how long to wait for the other replicas (default 20m)", true},
      {"peer-timeout", "TIME", "how long a replica may be silent before it counts as lost (default 30s)", true},
      {"hang-timeout", "TIME", "fail without progress for this long; auto (default) ends only deadlocks; or off", true},
      {"progress", "REGEX", "of the output, only matching lines count as progress; its first group is the step", true},
      {"fail-on-nan", "", "end the attempt if a loss among the metrics stays not finite", true},
      {"prometheus", "[HOST:]PORT",
       "the leader serves the job's state and metrics at /metrics (default host: loopback)", true},
      {"grace", "TIME", "how long workers get after SIGTERM (default: nine tenths of the platform's)", true},
      {"log-dir", "DIR", "for the journal, event files and failure reports (default: the platform's log folder)", true},
      {"checkpoint-dir", "DIR", "for checkpoints, as MUSTER_CHECKPOINT_DIR (default: the platform's folder)", true},
      {"show-ranks", "LIST", "whose output to show, such as 0,4-7 (default: all)", true},
      {"timestamps", "", "put the time before each line", true},
      {"rank-logs", "", "also write each rank's output to rank-N.log in the log folder", true},
      log_level_option(),
      {"dry-run", "", "print each local worker's command and variables; start nothing", true},
  };
  return own + recovery_options();
}

JobOptions read_job_options(const Arguments& arguments) {
  JobOptions options;
  options.framework = frameworks::named(arguments.one_of("framework", frameworks::names()));
  options.programs = frameworks::program_knowledge(options.framework);
  options.make_sinks = make_metric_sinks;
  options.log_level = read_log_level(arguments);
  if (arguments.text("procs-per-node") != "auto")
    options.procs_per_node = arguments.integer("procs-per-node", 0, 1, max_workers_per_replica);
  options.max_restarts = arguments.integer("max-restarts", 0, 0, most_restarts);
  options.recovery = read_recovery(arguments);
  options.join_timeout = arguments.duration("join-timeout", options.join_timeout, 100ms);
  options.peer_timeout = arguments.duration("peer-timeout", options.peer_timeout, 250ms);
  options.hang_timeout = read_hang_timeout(arguments);
  options.fails_on_nan = arguments.flag("fail-on-nan");
  if (!arguments.text("prometheus").empty()) options.prometheus = arguments.parse("prometheus", prometheus_address);
  if (!arguments.text("progress").empty())
    options.progress = arguments.parse("progress", [](const std::string& text) { return LinePattern(text); });
  options.shown_ranks =
      arguments.parse("show-ranks", [](const std::string& text) { return RankList("--show-ranks", text); }, "all");
  options.has_timestamps = arguments.flag("timestamps");
  options.keeps_rank_logs = arguments.flag("rank-logs");
  options.log_dir = arguments.text("log-dir");
  options.checkpoint_dir = arguments.text("checkpoint-dir");
  if (arguments.has("grace")) options.grace = arguments.duration("grace", {});
  return options;
}

int launch(const Arguments& arguments, JobSetup setup) {
  if (!arguments.flag("dry-run")) return run_job(std::move(setup));
  add_to_event_file(setup.event_file, Outcome{}, setup.redactor());
  print(describe_plan(std::move(setup)));
  return 0;
}

int launch_self(const std::string& command, const Invocation& invocation,
                void (*prepare)(const Arguments&, const Topology&, JobOptions&)) {
  block_supervised_signals();
  // The options themselves may be in the platform's encoding, so only those that choose the plugin are read at first.
  const Arguments before_decoding(platform_options(), invocation.words, invocation.env, Arguments::Words::ignored);
  Topology topology = describe_replica(before_decoding, invocation.env, invocation.words);
  const Arguments arguments(invocation.options, topology.args, invocation.env);
  if (!arguments.rest().empty())
    throw usage_error("unexpected argument ", excerpt(arguments.rest().front()), "; `muster ", command,
                      "` takes only options");
  JobOptions options = read_job_options(arguments);
  prepare(arguments, topology, options);
  Strings worker = {own_executable(), command};
  std::ranges::copy(topology.args, std::back_inserter(worker));
  options.stages = {worker};
  return launch(arguments, JobSetup(std::move(topology), std::move(options), invocation.env));
}

}  // namespace muster::cli
