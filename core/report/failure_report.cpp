#include "report/failure_report.hpp"

#include <array>

#include "base/files.hpp"
#include "muster/json.hpp"

namespace muster {
namespace {

constexpr int report_schema = 1;

Json to_json(const Outcome& outcome, const Redactor& redact) {
  constexpr std::array kinds = {"success", "worker", "signal", "lost", "missing", "hang", "setup"};
  const auto text = [](const std::string& value) { return value.empty() ? Json() : Json(value); };
  const auto number = [](int value, int lowest) { return value < lowest ? Json() : Json(value); };
  Json lines = Json::array();
  for (const std::string& line : outcome.last_lines) lines.push(redact(line));
  return Json::object({{"schema", report_schema},
                       {"kind", kinds.at(std::min(static_cast<std::size_t>(outcome.kind), kinds.size() - 1))},
                       {"status", outcome.status},
                       {"signal", number(outcome.signal, 1)},
                       {"summary", redact(outcome.summary)},
                       {"replica", text(outcome.replica)},
                       {"host", text(outcome.host)},
                       {"node", number(outcome.node, 0)},
                       {"rank", number(outcome.rank, 0)},
                       {"last_lines", lines},
                       {"cause", text(outcome.cause)},
                       {"cure", text(outcome.cure)}});
}

void try_writing(const Log& log, const std::function<void()>& write) {
  try {
    write();
  } catch (const Error& error) {
    log.warn(error.what());  // It must not hide the real cause.
  }
}

std::string last_lines_of(const Outcome& outcome) {
  std::string text;
  for (const std::string& line : outcome.last_lines) text += "\n  | " + line;
  return text;
}

}  // namespace

void report_failure(const Outcome& outcome, const Topology& topology, const Log& log) {
  const char* verb = outcome.kind == Outcome::Kind::signal ? "was stopped" : "failed";
  const std::string summary = cat("the job ", verb, " with status ", outcome.status, ": ", outcome.summary);
  const std::string cause = outcome.cause.empty() ? "" : cat("\n  cause: ", outcome.cause, "\n  cure: ", outcome.cure);
  const std::string lines = last_lines_of(outcome);
  if (const std::string& file = topology.habits.failure_file; !file.empty()) {
    // A platform may show only the beginning. So the cause comes first, and then what the user's program wrote there.
    try_writing(log, [&] {
      const std::string own = read_file(file).value_or("");
      write_file(file, log.redact()(cat(summary, cause, own.empty() ? "" : "\n", trim(own), lines, '\n')));
    });
  }
  if (const std::string& folder = topology.dirs.logs; !folder.empty() && !contains(folder, "://")) {
    // A name for each replica: on a bucket, two writers of one file both lose.
    const std::string name =
        cat("muster-failure-", role_name(topology.replica.role), '-', topology.replica.index, ".json");
    try_writing(log, [&] {
      make_folder(folder);
      write_file(fs::path(folder) / name, to_json(outcome, log.redact()).dump(2) + '\n');
    });
  }
  log.error(cat(summary, lines.empty() ? "" : ". Its last lines:", lines, cause));
}

}  // namespace muster
