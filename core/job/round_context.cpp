#include "job/round_context.hpp"

#include "base/format.hpp"
#include "job/metrics_route.hpp"

namespace muster {
namespace {

std::string as_file_name(const std::string& name) { return join(split(name, " "), "-"); }

}  // namespace

Command RoundContext::command_for(const Launch& launch) const {
  Command command{.argv = launch.argv, .env = launch.env, .ignored_signals = launch.ignored_signals};
  command.env["MUSTER_METRICS"] = metrics_file(launch);
  return command;
}

fs::path RoundContext::metrics_file(const Launch& launch) const {
  if (launch.kind == Launch::Kind::worker && launch.rank <= 0) return setup.workers_folder / first_metrics_file;
  return setup.workers_folder / cat("metrics-", as_file_name(launch.name), ".jsonl");
}

OutputStyle RoundContext::output_style(const std::string& name) const {
  return {.name = name,
          .has_timestamps = setup.options.has_timestamps,
          .keeps_json = Log::format_for(setup.topology.habits, supervisor.on_terminal()) == Log::Format::json};
}

void RoundContext::keep_output_of(Child& child, const Launch& launch) const {
  if (!setup.options.keeps_rank_logs) return;
  const bool is_of_job = launch.kind == Launch::Kind::worker;
  const std::string name = is_of_job ? launch.name : cat(setup.topology.replica.name(), ' ', launch.name);
  const fs::path file = setup.log_folder() / (as_file_name(name) + ".log");
  child.on_log([this, file, label = child.label()](std::string_view output) {
    const LineStyle style{.prefix =
                              setup.options.has_timestamps ? utc_text(std::chrono::system_clock::now()) + ' ' : ""};
    if (!output.empty()) append(file, restyle_lines(output, label, style));
  });
}

Stopper::Context RoundContext::stopper_context(Callback stopped) const {
  return {.supervisor = supervisor,
          .log = log,
          .classify = setup.options.programs.classify_process,
          .grace = setup.policy.grace,
          .patience = patience_for_work(setup.policy.grace),
          .stop_signal = setup.options.stop_signal,
          .parents = "the workers",
          .spared_sessions = [&tether = tether] { return tether.spared_sessions(); },
          .stopped = std::move(stopped)};
}

}  // namespace muster
