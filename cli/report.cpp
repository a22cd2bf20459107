#include "base/files.hpp"
#include "base/log.hpp"
#include "cli/commands.hpp"
#include "page/job_page.hpp"
#include "report/journal.hpp"

namespace muster::cli {
namespace {

// It is never empty, so that a journal which is missing can be named.
std::vector<fs::path> journals_at(const fs::path& given) {
  std::error_code absent;
  if (fs::is_regular_file(given, absent)) return {given};
  std::vector<fs::path> journals = entries_like(given, any_journal_file);
  if (journals.empty()) journals.push_back(given / journal_file);
  return journals;
}

int write_report(const Invocation& invocation) {
  const Arguments arguments(invocation.options, invocation.words, invocation.env, Arguments::Words::among_options);
  if (arguments.rest().size() != 1) throw usage_error("expected `muster report LOG_DIR [--job ID] [--output FILE]`");
  const std::vector<fs::path> journals = journals_at(arguments.rest().front());
  const fs::path output = arguments.text("output", (journals.front().parent_path() / "muster-report.html").native());
  for (const fs::path& journal : journals) {
    std::error_code absent;
    if (fs::equivalent(journal, output, absent))
      throw usage_error("--output is the journal itself, which it would replace");
  }

  const JobHistory history = read_job_history(journals, arguments.text("job"));
  const Log log(invocation.env);
  for (const std::string& remark : history.remarks) log.warn(remark);
  write_file(output, job_page(history, log.redact()));
  print(output.native() + '\n');
  return 0;
}

}  // namespace

Subcommand report_command() {
  return {"report",
          "Make one HTML page of a job's timeline, metrics and failure",
          "LOG_DIR [--job ID] [--output FILE]",
          {"muster report logs --output job.html"},
          {{"job", "ID", "which job of several: its run, id or trial (default: the one that began last)"},
           {"output", "FILE", "where to write it (default: muster-report.html in LOG_DIR)"}},
          write_report};
}

}  // namespace muster::cli
