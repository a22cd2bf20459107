#include "base/format.hpp"
#include "base/secrets.hpp"
#include "cli/commands.hpp"
#include "cli/platform_options.hpp"
#include "frameworks/launchers/find.hpp"
#include "rehearsal/job_file.hpp"

namespace muster::cli {
namespace {

Json findings_as_json(const Verdict& verdict, const Redactor& redact) {
  Json findings = Json::array();
  for (const JobFinding& finding : verdict.findings) {
    findings.push(Json::object({{"severity", finding.severity()},
                                {"where", redact(finding.where)},
                                {"place", redact(finding.problem.place)},
                                {"message", redact(finding.sentence())},
                                {"cure", redact(finding.problem.cure)}}));
  }
  return Json::object({{"schema", 1}, {"findings", findings}});
}

int check(const Invocation& invocation) {
  const Arguments arguments(invocation.options, invocation.words, invocation.env, Arguments::Words::among_options);
  const bool names_a_file = !arguments.has("args") && arguments.rest().size() == 1;
  const bool gives_a_list = arguments.has("args") && arguments.has("platform") && arguments.rest().empty();
  if (!names_a_file && !gives_a_list)
    throw usage_error("expected `muster check FILE`, or `muster check --platform NAME --args JSON`");
  const Platforms platforms(plugin_folders(arguments));
  Verdict verdict;
  std::string subject = "the arguments";
  if (arguments.has("args")) {
    verdict = check_sdk_arguments(platforms.named(arguments.text("platform")), arguments.text("args"));
  } else {
    const JobSource source(platforms, arguments.rest().front(), arguments.text("platform"));
    verdict = source.check(frameworks::find_launcher);
    subject = cat(source.file().string(), " (", source.plugin().name(), ')');
  }
  Redactor redact(invocation.env);
  redact.learn_arguments(invocation.words);
  if (arguments.flag("json")) {
    print(findings_as_json(verdict, redact).dump(2) + '\n');
  } else {
    print(redact(cat(verdict.text(), subject, ": ", count_of(verdict.errors(), "error"), ", ",
                     count_of(verdict.warnings(), "warning"), '\n')));
  }
  return verdict.errors() == 0 ? 0 : exit_status::bad_input;
}

}  // namespace

Subcommand check_command() {
  const Options own = {
      {"platform", "NAME", "the platform; for a file it is detected by default"},
      {"args", "JSON", "check an argument list for the platform's SDK, in place of a file"},
      {"json", "", "print JSON, for programs"},
  };
  return {"check",
          "List a job's problems and their cures, before it is submitted",
          "[--json] (FILE | --platform NAME --args JSON)",
          {"muster check job.yaml", R"(muster check --platform azureml --args '["--layers", [128, 64]]')"},
          own + plugin_options(),
          check};
}

}  // namespace muster::cli
