#include "base/format.hpp"
#include "base/secrets.hpp"
#include "cli/commands.hpp"
#include "cli/platform_options.hpp"
#include "diagnose/checkup.hpp"
#include "frameworks/catalog.hpp"
#include "muster/json.hpp"
#include "process/gpus.hpp"

namespace muster::cli {
namespace {

constexpr int json_schema = 1;

bool is_error(const Finding& finding) { return finding.level != Finding::Level::warning; }

// An image need not have Python, unless the user names one.
std::optional<PythonInstall> find_python(const Arguments& arguments, const Environment& env) {
  if (arguments.has("python")) return PythonInstall::of(arguments.text("python"), env);
  return PythonInstall::first_of({"python", "python3"}, env);
}

std::string as_json(const Checkup& checkup, bool healthy, const Redactor& redact) {
  Json facts = Json::object();
  for (const auto& [name, value] : checkup.facts) facts.set(name, value);
  Json versions = Json::object();
  for (const auto& [name, value] : checkup.versions) versions.set(name, value);
  Json findings = Json::array();
  for (const Finding& finding : checkup.findings) {
    findings.push(Json::object({{"severity", is_error(finding) ? "error" : "warning"},
                                {"check", finding.check},
                                {"problem", redact(finding.problem)},
                                {"cure", finding.cure}}));
  }
  return Json::object({{"schema", json_schema},
                       {"healthy", healthy},
                       {"versions", versions},
                       {"facts", facts},
                       {"findings", findings}})
             .dump(2) +
         '\n';
}

std::string as_text(const Checkup& checkup, bool healthy) {
  std::vector<Strings> rows;
  for (const StringMap* entries : {&checkup.versions, &checkup.facts}) {
    for (const auto& [name, value] : *entries) rows.push_back({name, value});
  }
  std::string text = table(rows) + '\n';
  for (const Finding& finding : checkup.findings)
    text += cat(is_error(finding) ? "error: " : "warning: ", finding.problem, "\n  cure: ", finding.cure, '\n');
  return text + (healthy ? "healthy\n" : "");
}

int doctor(const Invocation& invocation) {
  const Arguments arguments = invocation.parse();
  if (!arguments.rest().empty()) throw usage_error("unexpected argument ", excerpt(arguments.rest().front()));
  const Environment& env = invocation.env;
  Topology topology;
  std::vector<Finding> findings;
  try {
    topology = describe_replica(arguments, env, {});
  } catch (const Error& error) {
    if (error.status() == exit_status::usage) throw;
    findings.push_back({Finding::Level::error, "platform", error.what(),
                        "mend the environment; `muster inspect` shows how it is read"});
  }
  const CheckupInput input{.env = env,
                           .topology = topology,
                           .python = find_python(arguments, env),
                           .gpus = static_cast<int>(visible_gpus(env).size()),
                           .is_thorough = true};
  Checkup checkup = run_checkup(input, frameworks::package_checks());
  checkup.findings.insert(checkup.findings.begin(), findings.begin(), findings.end());
  checkup.facts["platform"] = topology.platform;
  const bool healthy = std::ranges::none_of(checkup.findings, is_error);
  const Redactor redact(env);
  print(arguments.flag("json") ? as_json(checkup, healthy, redact) : redact(as_text(checkup, healthy)));
  return healthy ? 0 : exit_status::bad_input;
}

}  // namespace

Subcommand doctor_command() {
  const Options own = {{"json", "", "print JSON, for programs"},
                       {"python", "EXE", "the interpreter whose packages to check (default: python on PATH)"}};
  return {"doctor",
          "Check this image and this machine, without importing any framework",
          "[--json] [--python EXE]",
          {"muster doctor", "muster doctor --python /opt/conda/bin/python --json"},
          own + platform_options(),
          doctor};
}

}  // namespace muster::cli
