#include "base/format.hpp"
#include "base/log.hpp"
#include "base/secrets.hpp"
#include "cli/commands.hpp"
#include "cli/job_command.hpp"
#include "cli/platform_options.hpp"

namespace muster::cli {
namespace {

struct CheckedFile {
  std::string name;
  std::string platform;
  Verdict verdict;
  std::string failure;  // why it could not be read at all
};

// One bad file must not hide what is wrong with the others.
CheckedFile check_file(const Platforms& platforms, const std::string& file, const std::string& platform) {
  try {
    const JobSource source(platforms, file, platform);
    return {source.file(), source.platform(), check_job(source, read_job_command)};
  } catch (const Error& error) {
    if (error.status() == exit_status::usage) throw;
    return {.name = file == "-" ? "stdin" : file, .failure = error.what()};
  }
}

// The failure mostly begins with the file and the line, as in "job.yaml:3: the key 'a' appears twice".
JobFinding failure_as_finding(const CheckedFile& file) {
  JobFinding finding{.where = {file.name, 1}, .problem = {.message = "cannot be read: " + file.failure}};
  if (!file.failure.starts_with(file.name + ':')) return finding;
  const std::string rest = file.failure.substr(file.name.size() + 1);
  finding.where.line = static_cast<int>(parse_integer(rest.substr(0, rest.find(':'))).value_or(1));
  return finding;
}

Json text_or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }

Json finding_as_json(const JobFinding& finding, const Redactor& redact) {
  return Json::object({{"severity", finding.severity()},
                       {"where", redact(finding.where.text())},
                       {"file", redact(finding.where.file)},
                       {"line", finding.where.line == 0 ? Json() : Json(finding.where.line)},
                       {"step", text_or_null(redact(finding.step))},
                       {"place", redact(finding.problem.place)},
                       {"message", redact(finding.sentence())},
                       {"cure", redact(finding.problem.cure)}});
}

Json files_as_json(const std::vector<CheckedFile>& files, const Redactor& redact) {
  Json findings = Json::array();
  Json summaries = Json::array();
  for (const CheckedFile& file : files) {
    Verdict verdict = file.verdict;
    if (!file.failure.empty()) verdict.findings.push_back(failure_as_finding(file));
    for (const JobFinding& finding : verdict.findings) findings.push(finding_as_json(finding, redact));
    summaries.push(Json::object({{"file", redact(file.name)},
                                 {"platform", text_or_null(file.platform)},
                                 {"checked", file.failure.empty() && verdict.unchecked.empty()},
                                 {"failure", text_or_null(redact(file.failure))},
                                 {"errors", verdict.errors()},
                                 {"warnings", verdict.warnings()}}));
  }
  return Json::object({{"schema", 1}, {"findings", findings}, {"files", summaries}});
}

std::string file_as_text(const CheckedFile& file) {
  const Verdict& verdict = file.verdict;
  if (!verdict.unchecked.empty() && verdict.errors() == 0) return cat(verdict.text(), file.name, ": not checked\n");
  const std::string platform = file.platform.empty() ? "" : cat(" (", file.platform, ')');
  return cat(verdict.text(), file.name, platform, ": ", count_of(verdict.errors(), "error"), ", ",
             count_of(verdict.warnings(), "warning"), '\n');
}

int check(const Invocation& invocation) {
  const Arguments arguments(invocation.options, invocation.words, invocation.env, Arguments::Words::among_options);
  const bool names_files = !arguments.has("args") && !arguments.rest().empty();
  const bool gives_a_list = arguments.has("args") && arguments.has("platform") && arguments.rest().empty();
  if (!names_files && !gives_a_list)
    throw usage_error("expected `muster check FILE...`, or `muster check --platform NAME --args JSON`");
  const Platforms platforms(plugin_folders(arguments));
  const std::string platform = arguments.text("platform");
  if (!platform.empty()) std::ignore = platforms.named(platform);  // A wrong name is no fault of each file.
  std::vector<CheckedFile> files;
  if (gives_a_list)
    files.push_back(
        {.name = "the arguments", .verdict = check_sdk_arguments(platforms.named(platform), arguments.text("args"))});
  for (const std::string& file : arguments.rest()) files.push_back(check_file(platforms, file, platform));

  Redactor redact(invocation.env);
  redact.learn_arguments(invocation.words);
  if (arguments.flag("json")) print(files_as_json(files, redact).dump(2) + '\n');
  for (const CheckedFile& file : files) {
    if (!file.failure.empty()) {
      Log(redact).error(file.failure);
    } else if (!arguments.flag("json")) {
      print(redact(file_as_text(file)));
    }
  }
  const auto is_bad = [](const CheckedFile& file) { return !file.failure.empty() || file.verdict.errors() > 0; };
  return std::ranges::any_of(files, is_bad) ? exit_status::bad_input : 0;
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
          "[--json] (FILE... | --platform NAME --args JSON)",
          {"muster check job.yaml", "muster check --json jobs/*.yaml",
           R"(muster check --platform azureml --args '["--layers", [128, 64]]')"},
          own + plugin_options(),
          check};
}

}  // namespace muster::cli
