#include "cli/commands.hpp"
#include "status/status_client.hpp"

namespace muster::cli {
namespace {

int show_status(const Invocation& invocation) {
  const Arguments arguments = invocation.parse();
  if (!arguments.rest().empty()) throw usage_error("unexpected argument ", excerpt(arguments.rest().front()));
  const int pid = arguments.integer("pid", 0, 1, std::numeric_limits<int>::max());
  print(ask_for_status(pid, arguments.flag("json"), arguments.flag("stacks")));
  return 0;
}

}  // namespace

Subcommand status_command() {
  return {"status",
          "Show every rank of the job that runs on this machine, without disturbing it",
          "[--json] [--stacks] [--pid PID]",
          {"muster status", "muster status --stacks"},
          {{"json", "", "print JSON, for programs"},
           {"stacks", "", "also show where each rank's Python is"},
           {"pid", "PID", "any process of the job, if several jobs run here"}},
          show_status};
}

}  // namespace muster::cli
