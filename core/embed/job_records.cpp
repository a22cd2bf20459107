#include "embed/job_records.hpp"

#include <sys/prctl.h>

#include <csignal>

#include "base/library.hpp"
#include "base/words.hpp"

namespace muster {
namespace {

std::optional<int> integer_of(const Json& value) {
  const std::optional<std::int64_t> number = parse_integer(value.text());
  if (!number) return std::nullopt;
  return static_cast<int>(*number);
}

Job::Culprit read_culprit(const Json& failure) {
  const Json& location = failure["location"];
  Job::Culprit culprit{.replica = failure["replica"].text(),
                       .host = failure["host"].text(),
                       .node = integer_of(failure["node"]),
                       .rank = integer_of(failure["rank"]),
                       .file = location["file"].text(),
                       .line = integer_of(location["line"]).value_or(0),
                       .function = location["function"].text(),
                       .error = failure["error"].text()};
  for (const Json& line : failure["last_lines"].items()) culprit.last_lines.push_back(line.text());
  return culprit;
}

}  // namespace

Command muster_command(const std::string& subcommand) {
  Command command{.argv = {install_prefix() / "bin" / "muster", subcommand}, .env = current_environment()};
  command.before_exec = [] { ::prctl(PR_SET_PDEATHSIG, SIGTERM); };  // Not SIGKILL: the workers may want to save.
  return command;
}

Strings run_arguments(const Job::Options& options) {
  Strings words;
  const auto add = [&](const char* name, const std::string& value) {
    if (!value.empty()) words.push_back(cat("--", name, '=', value));
  };
  const auto add_number = [&](const char* name, std::optional<int> number) {
    if (number) add(name, cat(*number));
  };
  const auto add_time = [&](const char* name, std::optional<Duration> time) {
    if (time) add(name, duration_text(*time));
  };
  for (const Strings& command : options.setup) words.push_back("--setup=" + quote_words(command));
  add("framework", options.framework);
  add_number("procs-per-node", options.procs_per_node);
  add_number("max-restarts", options.max_restarts);
  add_number("min-nodes", options.min_nodes);
  add_number("spares", options.spares);
  add_number("standby", options.standby);
  add_time("grace", options.grace);
  add_time("join-timeout", options.join_timeout);
  add_time("hang-timeout", options.hang_timeout);
  add_time("time-limit", options.time_limit);
  add("log-dir", options.log_dir);
  add("checkpoint-dir", options.checkpoint_dir);
  add("platform", options.platform);
  add_number("nodes", options.nodes);
  add_number("node-rank", options.node_rank);
  if (options.leader) add("leader", options.leader->text());
  for (const Strings& more : {options.run_options, Strings{"--"}, options.command})
    words.insert(words.end(), more.begin(), more.end());
  return words;
}

Job::Event read_event(const Json& line) {
  return {.kind = line["event"].text(),
          .attempt = integer_of(line["attempt"]).value_or(0),
          .stage = integer_of(line["stage"]).value_or(0),
          .replica = line["replica"].text(),
          .text = line["text"].text(),
          .record = line};
}

Job::Outcome read_outcome(const std::optional<Json>& told, Exit exit) {
  using Kind = Job::Outcome::Kind;
  static const std::map<std::string, Kind> kinds = {
      {"worker", Kind::worker}, {"signal", Kind::signal}, {"lost", Kind::lost},    {"missing", Kind::missing},
      {"hang", Kind::hang},     {"setup", Kind::setup},   {"output", Kind::output}};
  const Json failure = told.value_or(Json());
  if (exit.status() == 0 && !told) throw muster::failure("cannot learn how the job ended; is SIGCHLD ignored?");
  if (exit.status() == 0 && failure.is_null()) return {};
  const auto kind = kinds.find(failure["kind"].text());
  if (kind == kinds.end()) {
    // It was stopped before it had got as far as catching signals, or it was killed outright.
    const bool was_stopped = exit.signal == SIGTERM;
    return {
        .kind = was_stopped ? Kind::signal : Kind::lost, .status = exit.status(), .summary = "muster " + exit.text()};
  }
  Job::Outcome outcome{.kind = kind->second,
                       .status = integer_of(failure["status"]).value_or(exit.status()),
                       .summary = failure["summary"].text(),
                       .cause = failure["cause"].text(),
                       .cure = failure["cure"].text()};
  if (failure.has("replica") && outcome.kind != Kind::signal) outcome.culprit = read_culprit(failure);
  return outcome;
}

Job::Status read_status(const Json& status) {
  Job::Status read{.phase = status.has("phase") ? status["phase"].text() : "unknown",
                   .attempt = integer_of(status["attempt"]).value_or(0),
                   .stage = integer_of(status["stage"]).value_or(0)};
  for (const Json& worker : status["workers"].items()) {
    read.workers.push_back({.rank = integer_of(worker["rank"]),
                            .node = integer_of(worker["node"]).value_or(0),
                            .host = worker["host"].text(),
                            .pid = integer_of(worker["pid"]),
                            .state = worker["state"].text(),
                            .step = parse_integer(worker["step"].text())});
  }
  return read;
}

}  // namespace muster
