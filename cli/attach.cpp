#include "base/log.hpp"
#include "cli/commands.hpp"
#include "status/attach_client.hpp"

namespace muster::cli {
namespace {

int attach(const Invocation& invocation) {
  constexpr int largest = std::numeric_limits<int>::max();
  const Arguments arguments(invocation.options, invocation.words, invocation.env, Arguments::Words::among_options);
  const Strings& words = arguments.rest();
  if (words.size() > 1) throw usage_error("unexpected argument ", excerpt(words.back()));
  std::optional<int> rank;
  if (!words.empty()) rank = read_integer("RANK", words.front(), 0, largest);
  Log(invocation.env).info(attach_to_prompt(arguments.integer("pid", 0, 1, largest), rank));
  return 0;
}

}  // namespace

Subcommand attach_command() {
  return {"attach",
          "Get the debugger's prompt of a rank that waits in breakpoint()",
          "[RANK] [--pid PID]",
          {"muster attach", "muster attach 3"},
          {{"pid", "PID", "any process of the job, if several jobs run here"}},
          attach};
}

}  // namespace muster::cli
