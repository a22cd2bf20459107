#include "base/format.hpp"
#include "base/log.hpp"
#include "cli/commands.hpp"
#include "cli/platform_options.hpp"
#include "rehearsal/verify.hpp"

namespace muster::cli {
namespace {

int list(const Arguments& arguments, const Environment& env) {
  const Platforms platforms(plugin_folders(arguments));
  std::vector<Strings> rows = {{"NAME", "SCORE HERE", "PLATFORM", "LIBRARY"}};
  Strings problems;
  for (const Plugin& plugin : platforms.plugins()) {
    std::string score = "failed";
    try {
      score = cat(plugin.score(env, {}));
    } catch (const Error& error) {
      problems.emplace_back(error.what());
    }
    rows.push_back({plugin.name(), score, plugin.summary(), plugin.path()});
  }
  for (const auto& [path, reason] : platforms.broken())
    problems.push_back(cat(path.string(), " did not load: ", reason));
  print(table(rows));
  const Log log(env);
  for (const std::string& problem : problems) log.error(problem);
  return problems.empty() ? 0 : exit_status::bad_input;
}

// Not with the plugins of --plugin-dir: the suspect may be among them.
int verify(const Arguments& arguments) {
  int status = 0;
  verify_plugin(arguments.rest().back(), Platforms({}), arguments.duration("timeout", 20s, 100ms),
                [&](const CheckResult& result) {
                  print(cat(result.passed ? "ok      " : "FAILED  ", result.name, ": ", result.detail, '\n'));
                  if (!result.passed) status = exit_status::bad_input;
                });
  return status;
}

int run_plugins(const Invocation& invocation) {
  const Arguments arguments(invocation.options, invocation.words, invocation.env, Arguments::Words::among_options);
  const Strings& words = arguments.rest();
  if (words.empty()) return list(arguments, invocation.env);
  if (words.size() == 2 && words.front() == "verify") return verify(arguments);
  throw usage_error("unexpected argument ", excerpt(words.back()), "; expected nothing, or `verify LIBRARY`");
}

}  // namespace

Subcommand plugins_command() {
  return {"plugins",
          "List the platform plugins and say why any did not load, or verify one",
          "[verify LIBRARY] [options]",
          {"muster plugins", "muster plugins --plugin-dir /opt/plugins", "muster plugins verify build/plugins/mine.so"},
          plugin_options() + Options{{"timeout", "TIME", "of each of verify's checks (default 20s)"}},
          run_plugins};
}

}  // namespace muster::cli
