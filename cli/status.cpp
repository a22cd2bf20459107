#include <sys/ioctl.h>

#include <thread>

#include "base/format.hpp"
#include "cli/commands.hpp"
#include "process/supervisor.hpp"
#include "status/status_client.hpp"

namespace muster::cli {
namespace {

// Each line overwrites the last drawing's, so that nothing flickers. What does not fit the window is left out.
std::string as_redrawing(const std::string& text) {
  constexpr std::string_view home = "\x1b[H";
  constexpr std::string_view erase_rest_of_line = "\x1b[K";
  constexpr std::string_view erase_below = "\x1b[J";
  winsize window{};
  ::ioctl(STDOUT_FILENO, TIOCGWINSZ, &window);
  std::vector<std::string_view> lines = lines_of(text);
  std::string rest;
  if (window.ws_row > 2 && lines.size() >= window.ws_row) {
    rest = cat('(', count_of(std::ssize(lines) - window.ws_row + 2, "more line"), ')');
    lines.resize(window.ws_row - 2);
    lines.emplace_back(rest);
  }
  std::string drawing(home);
  for (const std::string_view line : lines)
    drawing += cat(line.substr(0, window.ws_col > 1 ? window.ws_col - 1 : line.size()), erase_rest_of_line, '\n');
  return cat(drawing, erase_below);
}

// It follows the job until that has gone. One that only fails to answer may be suspended, and is asked again.
void watch(const std::function<std::string()>& ask, bool is_on_terminal) {
  constexpr Duration between_drawings = 1s;
  for (std::string text = ask();;) {
    print(is_on_terminal ? as_redrawing(text) : text);
    std::this_thread::sleep_for(between_drawings);
    try {
      text = ask();
    } catch (const NoJob&) {
      return;
    } catch (const Error& error) {
      if (error.status() != exit_status::unavailable) throw;
      text = cat(error.what(), '\n');
    }
  }
}

int show_status(const Invocation& invocation) {
  const Arguments arguments = invocation.parse();
  if (!arguments.rest().empty()) throw usage_error("unexpected argument ", excerpt(arguments.rest().front()));
  const int pid = arguments.integer("pid", 0, 1, std::numeric_limits<int>::max());
  const auto ask = [&] { return ask_for_status(pid, arguments.flag("json"), arguments.flag("stacks")); };
  if (arguments.flag("watch")) {
    if (arguments.flag("json")) throw usage_error("--watch cannot go with --json");
    watch(ask, writes_to_terminal(STDOUT_FILENO, invocation.env));
  } else {
    print(ask());
  }
  return 0;
}

}  // namespace

Subcommand status_command() {
  return {"status",
          "Show every rank of the job that runs on this machine, without disturbing it",
          "[--json] [--stacks] [--watch] [--pid PID]",
          {"muster status", "muster status --stacks --watch"},
          {{"json", "", "print JSON, for programs"},
           {"stacks", "", "also show where each rank's Python is"},
           {"watch", "", "show it anew each second, until the job has ended"},
           {"pid", "PID", "any process of the job, if several jobs run here"}},
          show_status};
}

}  // namespace muster::cli
