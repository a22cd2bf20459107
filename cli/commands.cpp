#include "cli/commands.hpp"

#include <sys/prctl.h>
#include <unistd.h>

#include <climits>
#include <csignal>
#include <cstdio>

#include "base/fd.hpp"
#include "base/log.hpp"
#include "cli/help.hpp"
#include "cli/launcher.hpp"
#include "cli/reference.hpp"
#include "probes/probes.hpp"
#include "report/failure_report.hpp"
#include "topology/event_file.hpp"

namespace muster::cli {
namespace {

bool asks_for_help(const Invocation& invocation) {
  try {
    return invocation.parse().flag("help");
  } catch (const Error&) {
    return false;  // The command reports it, perhaps after a plugin has mended it.
  }
}

int dispatch(const Strings& words, const Environment& env) {
  if (words.empty()) throw usage_error("no command was given\n\n", trim(overview(subcommands())));
  if (words == Strings{"help", "--markdown"} || words == Strings{"help", "--man"}) {
    print(words[1] == "--man" ? man_page(subcommands()) : markdown_reference(subcommands()));
    return 0;
  }
  if (words[0] == "help" && words.size() > 1) return dispatch({words[1], "--help"}, env);
  if (words[0] == "--help" || words[0] == "-h" || words[0] == "help") {
    print(overview(subcommands()));
    return 0;
  }
  if (words[0] == "--version") {
    print("muster " MUSTER_VERSION "\n");
    return 0;
  }
  if (words.size() > 1 && words[0] == "launcher") {
    const Strings command(words.begin() + 2, words.end());
    if (words[1] != "--json") become_launcher(command, env);
    print(settled_launcher_json(command, env));
    return 0;
  }
  if (words.size() == 2 && words[0] == "probe") preflight::serve_probe(integer_in("the socket", words[1], 0, INT_MAX));
  Strings names;
  for (const Subcommand& command : subcommands()) {
    names.push_back(command.name);
    if (command.name != words[0]) continue;
    const Invocation invocation{{words.begin() + 1, words.end()}, env, command.options + Options{{"help", "", ""}}};
    if (!asks_for_help(invocation)) return command.run(invocation);
    print(help(command));
    return 0;
  }
  throw usage_error("unknown command ", excerpt(words[0]), "; expected one of ", join(names, ", "),
                    " (see `muster --help`)");
}

}  // namespace

std::vector<Subcommand> subcommands() {
  return {run_command(),     status_command(),  attach_command(),    report_command(), train_command(),
          predict_command(), emulate_command(), check_command(),     doctor_command(), bench_command(),
          inspect_command(), plugins_command(), completion_command()};
}

int main(const Strings& words, const Environment& env) {
  try {
    return dispatch(words, env);
  } catch (const std::exception& error) {
    Redactor redact(env);
    redact.learn_arguments(words);
    Log(redact).error(error.what());
    const auto* known = dynamic_cast<const Error*>(&error);
    const int status = known == nullptr ? exit_status::failure : known->status();
    const Outcome outcome = Outcome::of(Outcome::Kind::cannot_start, status, error.what());
    add_to_event_file(value_of(env, event_file_variable), outcome, redact);
    return status;
  }
}

void end_with_caller(Environment& env) {
  const auto caller = env.extract("MUSTER_CALLER");
  if (caller.empty()) return;
  ::prctl(PR_SET_PDEATHSIG, SIGTERM);
  if (caller.mapped() != cat(::getppid())) throw failure("the program that started this one has ended");
}

void print(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
    throw failure("cannot write to standard output: ", errno_text());
  }
}

}  // namespace muster::cli
