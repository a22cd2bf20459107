#include "frameworks/launchers/shell_syntax.hpp"

#include <utility>

#include "muster/kit/shell.hpp"

namespace muster::frameworks {
namespace {

class ShellParser : kit::ShellLexer {
 public:
  explicit ShellParser(std::string_view script) : ShellLexer(script, Substitutions::kept_whole) {}

  std::vector<ShellCommand> read() {
    while (!rest().empty()) {
      if (skip("\\\n") || skip("\\\r\n") || skip(" ") || skip("\t") || skip("\r")) continue;
      if (rest().starts_with('#')) {
        take_until("\n");
      } else if (skip("\n")) {
        skip_here_documents();
        // A line that ends in && or | goes on in the next.
        if (!command_.words.empty()) end_command(";");
      } else if (!read_redirection() && !read_separator()) {
        command_.words.push_back(read_word());
      }
    }
    end_command("");
    return std::move(commands_);
  }

 private:
  void end_command(std::string next_separator) {
    if (!command_.words.empty()) commands_.push_back(command_);
    command_ = {.separator = std::move(next_separator)};
  }

  bool read_separator() {
    // The brackets of `name() {` stay, as the sign of a function.
    if (skip("()")) {
      command_.words.emplace_back("()");
      return true;
    }
    // Arithmetic is one word, since its < and > redirect nothing.
    if (rest().starts_with("((")) {
      command_.words.push_back(take_bracketed('(', ')'));
      return true;
    }
    static const Strings separators = {"&&", "||", "|&", ";", "&", "|", "(", ")"};
    const auto separator =
        std::ranges::find_if(separators, [this](const auto& one) { return rest().starts_with(one); });
    if (separator == separators.end()) return false;
    end_command(take(separator->size()));
    return true;
  }

  // Such as `> log`, `2>&1`, `&>log`, `> >(tee log)` or `<<-'END'`.
  bool read_redirection() {
    const std::size_t sign = rest().starts_with('&') ? 1 : rest().find_first_not_of("0123456789");
    if (sign >= rest().size() || (rest()[sign] != '<' && rest()[sign] != '>')) return false;
    take(sign);
    const std::string signs = take(rest().find_first_not_of("<>&-"));
    take(rest().find_first_not_of(" \t"));
    if (rest().starts_with('(')) {
      take_bracketed('(', ')');
    } else if (signs == "<<" || signs == "<<-") {
      here_document_ends_.push_back(read_word());
    } else {
      read_word();
    }
    return true;
  }

  void skip_here_documents() {
    for (const std::string& end : std::exchange(here_document_ends_, {})) {
      while (!rest().empty()) {
        const std::string line = take_until("\n");
        skip("\n");
        if (trim(line) == end) break;
      }
    }
  }

  std::string read_word() { return take_word(" \t\r\n;&|()<>"); }

  ShellCommand command_;
  std::vector<ShellCommand> commands_;
  Strings here_document_ends_;
};

}  // namespace

std::vector<ShellCommand> shell_commands(std::string_view script) { return ShellParser(script).read(); }

}  // namespace muster::frameworks
