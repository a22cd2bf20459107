#include "base/files.hpp"
#include "base/log.hpp"
#include "cli/commands.hpp"
#include "page/job_page.hpp"
#include "report/journal.hpp"

namespace muster::cli {
namespace {

int write_report(const Invocation& invocation) {
  const Arguments arguments(invocation.options, invocation.words, invocation.env, Arguments::Words::among_options);
  if (arguments.rest().size() != 1) throw usage_error("expected `muster report LOG_DIR [--output FILE]`");
  const fs::path given = arguments.rest().front();
  std::error_code absent;
  const fs::path journal = fs::is_regular_file(given, absent) ? given : given / journal_file;
  const fs::path output = arguments.text("output", (journal.parent_path() / "muster-report.html").native());
  if (fs::equivalent(journal, output, absent))
    throw usage_error("--output is the journal itself, which it would replace");

  const JobHistory history = read_job_history(journal);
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
          "LOG_DIR [--output FILE]",
          {"muster report logs --output job.html"},
          {{"output", "FILE", "where to write it (default: muster-report.html in LOG_DIR)"}},
          write_report};
}

}  // namespace muster::cli
