#include "report/failure_report.hpp"

#include <array>

#include "base/files.hpp"
#include "blame/verdicts.hpp"
#include "topology/event_file.hpp"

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
  constexpr std::array names = {"success", "worker", "signal", "lost", "missing", "hang", "setup", "output", "growth"};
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

std::string cause_of(const Outcome& outcome) {
  if (outcome.error.cause.empty()) return "";
  return cat("\n  cause: ", outcome.error.cause, "\n  cure: ", outcome.error.cure);
}

const char* retry_of(const Outcome& outcome) {
  if (outcome.error.is_of_node) return "elsewhere";
  return outcome.is_retry_useless() ? "useless" : "may help";
}

// Most failures have no advice of this kind, and a line that said so would only be noise.
std::string advice_of(const Outcome& outcome) {
  std::string text;
  if (!outcome.unfit_hosts.empty()) text = "\n  hosts to avoid: " + join(outcome.unfit_hosts, ",");
  if (outcome.error.is_of_node) return text + "\n  retry: elsewhere, since the node is at fault";
  if (outcome.error.is_permanent && !outcome.error.line.empty())
    return text + "\n  retry: useless, since it would fail alike";
  return text.empty() ? text : cat(text, "\n  retry: ", retry_of(outcome));
}

// Its middle is left out, between whole characters.
std::string shortened(const std::string& text, std::size_t most_bytes) {
  constexpr std::string_view gap = " [...] ";
  if (text.size() <= most_bytes) return text;
  if (most_bytes < gap.size()) return "";
  const auto is_inside_character = [&](std::size_t at) { return (static_cast<unsigned char>(text[at]) >> 6U) == 2; };
  std::size_t head_end = (most_bytes - gap.size()) / 2;
  std::size_t tail_begin = text.size() - head_end;
  while (head_end > 0 && is_inside_character(head_end)) --head_end;
  while (tail_begin < text.size() && is_inside_character(tail_begin)) ++tail_begin;
  return cat(text.substr(0, head_end), gap, text.substr(tail_begin));
}

bool is_own_report(std::string_view text) {
  return text.starts_with("the job failed with status ") || text.starts_with("the job was stopped with status ") ||
         text.starts_with("the job hung: ");
}

// SageMaker shows only the beginning of this file, and Kubernetes only its last 4,096 bytes. So it is no longer than
// that. The cause comes first, then whatever the user's program has written there, and the worker's last lines come
// last.
void write_failure_file(const std::string& file, const Outcome& outcome, const Redactor& redact) {
  constexpr std::size_t most_bytes = 4096;
  std::string from_program = redact(std::string(trim(read_file(file).value_or(""))));
  if (is_own_report(from_program)) from_program.clear();
  if (!from_program.empty()) from_program.insert(0, "\n");
  const std::string headline =
      shortened(redact(headline_of(outcome) + cause_of(outcome) + advice_of(outcome)), most_bytes / 2);
  const std::string lines = redact(last_lines_of(outcome));
  const std::size_t room = most_bytes - headline.size() - 1;
  from_program = shortened(from_program, room - std::min(lines.size(), room / 2));
  write_file(file, cat(headline, from_program, shortened(lines, room - from_program.size()), '\n'));
}

void store_in_failure_file(const std::string& file, const Outcome& outcome, const Redactor& redact) {
  if (outcome.failed()) {
    write_failure_file(file, outcome, redact);
  } else if (is_own_report(read_file(file).value_or(""))) {
    write_file(file, "");
  }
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
                       {"error", text_or_null(redact(outcome.error.line))},
                       {"last_lines", lines},
                       {"cause", text_or_null(outcome.error.cause)},
                       {"cure", text_or_null(outcome.error.cure)},
                       {"retry", retry_of(outcome)},
                       {"unfit_hosts", Json::array(outcome.unfit_hosts)},
                       {"location", outcome.error.location.json()},
                       {"waiting", Json::array(outcome.waiting)},
                       {"evidence", text_or_null(redact(outcome.evidence))},
                       {"stacks", stacks_json(outcome.stacks)}});
}

void add_to_event_file(const std::string& files, const Outcome& outcome, const Redactor& redact) {
  const Json failure = outcome.failed() ? failure_json(outcome, redact) : Json();
  add_to_event_file(files, Json::object({{"event", outcome_event}, {"failure", failure}}).dump() + '\n');
}

std::string failure_text(const Outcome& outcome) {
  const std::string lines = last_lines_of(outcome);
  std::string introduction = ". Its last lines:";
  if (!outcome.evidence.empty())
    introduction = outcome.rank >= 0 ? cat("\n  The last lines of rank ", outcome.rank, ':') : "\n  The last lines:";
  if (lines.empty()) introduction.clear();
  return cat(headline_of(outcome), introduction, lines, advice_of(outcome), cause_of(outcome));
}

std::vector<FileTask> store_outcome(const Outcome& outcome, const ReportPlaces& places, const Redactor& redact,
                                    const std::vector<FileTask>& earlier) {
  std::vector<FileTask> tasks;
  const auto start = [&](const std::string& place, const std::function<Strings()>& store) {
    std::optional<BackgroundTask> before;
    if (tasks.size() < earlier.size()) before = earlier[tasks.size()].task;
    const BackgroundTask task([store, before, place] {
      if (before && !before->result(1min)) return Strings{place + " does not answer"};
      return store();
    });
    const char* result =
        outcome.failed() ? "the failure report is not there" : "an earlier failure's report may remain";
    tasks.push_back({task, cat(place, " does not answer, so ", result)});
  };
  if (!places.failure_file.empty()) {
    start(places.failure_file, [file = places.failure_file, outcome, redact] {
      store_in_failure_file(file, outcome, redact);
      return Strings{};
    });
  }
  if (places.folder) {
    Json report;
    if (outcome.failed()) report = failure_json(outcome, redact);
    start(places.folder->path(), [places, report] { return places.folder->store_report(report, places.present); });
  }
  return tasks;
}

}  // namespace muster
