#include "report/failure_report.hpp"

#include <array>

#include "base/files.hpp"
#include "blame/verdicts.hpp"

namespace muster {
namespace {

constexpr int report_schema = 1;

Json text_or_null(const std::string& text) {
  if (text.empty()) return {};
  return text;
}

// An Outcome marks a number that does not apply with a value below `lowest`.
Json number_or_null(int value, int lowest) {
  if (value < lowest) return {};
  return value;
}

const char* kind_name(Outcome::Kind kind) {
  constexpr std::array names = {"success", "worker", "signal", "lost", "missing", "hang", "setup"};
  // The outcome may have come over the network, so its kind is not trusted to be in range.
  const std::size_t index = std::min(static_cast<std::size_t>(kind), names.size() - 1);
  return names.at(index);
}

Json stacks_json(const std::vector<StackGroup>& stacks) {
  Json groups = Json::array();
  for (const StackGroup& group : stacks)
    groups.push(Json::object({{"ranks", Json::array(group.ranks)},
                              {"who", group.who},
                              {"where", group.where},
                              {"stack", stack_json(group.stack)}}));
  return groups;
}

// A report that cannot be written gets only a warning, because that error must not hide why the job failed.
void try_writing(const Log& log, const std::function<void()>& write) {
  try {
    write();
  } catch (const Error& error) {
    log.warn(error.what());
  }
}

std::string headline_of(const Outcome& outcome) {
  const char* verb = outcome.kind == Outcome::Kind::signal ? "was stopped" : "failed";
  const std::string ending = cat("the job ", verb, " with status ", outcome.status);
  if (outcome.evidence.empty()) return cat(ending, ": ", outcome.summary);
  const std::string findings = cat(outcome.summary, ".\n  ", outcome.evidence, places_text(outcome.stacks));
  if (outcome.kind == Outcome::Kind::hang) return cat("the job hung: ", findings, "\n  So ", ending, '.');
  return cat(ending, ": ", findings);
}

std::string last_lines_of(const Outcome& outcome) {
  std::string text;
  for (const std::string& line : outcome.error.last_lines) text += "\n  | " + line;
  return text;
}

// A platform may show only the beginning of this file. So the cause comes first, then whatever the user's program has
// written there, and the worker's last lines come last.
void write_failure_file(const std::string& file, const std::string& headline, const std::string& last_lines,
                        const Redactor& redact) {
  const std::string from_program = read_file(file).value_or("");
  std::string text = headline;
  if (!from_program.empty()) text += cat('\n', trim(from_program));
  text += last_lines + '\n';
  write_file(file, redact(text));
}

// Each replica writes a file of its own, because on a mounted bucket two writers of one file both lose.
void write_json_report(const fs::path& folder, Replica replica, const Json& report) {
  const std::string name = cat("muster-failure-", role_name(replica.role), '-', replica.index, ".json");
  make_folder(folder);
  write_file(folder / name, report.dump(2) + '\n');
}

}  // namespace

// The stacks were redacted by the replicas that read them.
Json failure_json(const Outcome& outcome, const Redactor& redact) {
  Json lines = Json::array();
  for (const std::string& line : outcome.error.last_lines) lines.push(redact(line));
  return Json::object({{"schema", report_schema},
                       {"kind", kind_name(outcome.kind)},
                       {"status", outcome.status},
                       {"signal", number_or_null(outcome.signal, 1)},
                       {"summary", redact(outcome.summary)},
                       {"replica", text_or_null(outcome.replica)},
                       {"host", text_or_null(outcome.host)},
                       {"node", number_or_null(outcome.node, 0)},
                       {"rank", number_or_null(outcome.rank, 0)},
                       {"last_lines", lines},
                       {"cause", text_or_null(outcome.error.cause)},
                       {"cure", text_or_null(outcome.error.cure)},
                       {"location", outcome.error.location.json()},
                       {"waiting", Json::array(outcome.waiting)},
                       {"evidence", text_or_null(redact(outcome.evidence))},
                       {"stacks", stacks_json(outcome.stacks)}});
}

void report_failure(const Outcome& outcome, const Topology& topology, const Log& log) {
  const std::string summary = headline_of(outcome);
  std::string cause;
  if (!outcome.error.cause.empty()) cause = cat("\n  cause: ", outcome.error.cause, "\n  cure: ", outcome.error.cure);
  const std::string lines = last_lines_of(outcome);

  const std::string& file = topology.habits.failure_file;
  if (!file.empty()) try_writing(log, [&] { write_failure_file(file, summary + cause, lines, log.redact()); });

  const std::string& folder = topology.dirs.logs;
  const bool is_local_folder = !folder.empty() && !contains(folder, "://");
  if (is_local_folder)
    try_writing(log, [&] { write_json_report(folder, topology.replica, failure_json(outcome, log.redact())); });

  std::string message = summary;
  std::string introduction = ". Its last lines:";
  if (!outcome.evidence.empty())
    introduction = outcome.rank >= 0 ? cat("\n  The last lines of rank ", outcome.rank, ':') : "\n  The last lines:";
  if (!lines.empty()) message += introduction + lines;
  log.error(message + cause);
}

}  // namespace muster
