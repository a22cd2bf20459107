// Completion scripts for shells, made from the same options that the commands parse.
#include "base/format.hpp"
#include "base/words.hpp"
#include "cli/commands.hpp"
#include "platform/platforms.hpp"

namespace muster::cli {
namespace {

// What follows -- is completed as a command line of its own, with bash-completion's help where that is installed.
constexpr std::string_view bash_function = R"(_muster() {
  local word=${COMP_WORDS[COMP_CWORD]} previous=${COMP_WORDS[COMP_CWORD-1]} command=${COMP_WORDS[1]} at
  # Bash splits --name=value into three words.
  if [[ $word == = ]]; then word=; elif [[ $previous == = ]]; then previous=${COMP_WORDS[COMP_CWORD-2]}; fi
  COMPREPLY=()
  for ((at = 2; at < COMP_CWORD; at++)); do
    [[ ${COMP_WORDS[at]} == -- ]] || continue
    if declare -F _command_offset >/dev/null; then
      _command_offset $((at + 1))
    elif ((COMP_CWORD == at + 1)); then
      mapfile -t COMPREPLY < <(compgen -c -- "$word")
    else
      compopt -o default
    fi
    return
  done
  ((COMP_CWORD > 1)) || command=
  _muster_offer "$command" "$previous" "$word"
}
complete -F _muster muster
)";

bool names_a_folder(const Option& option) { return option.value == "DIR"; }

bool names_a_file(const Option& option) {
  return option.value == "FILE" || option.value == "PATH" || option.value == "EXE";
}

bool takes_a_command(const Subcommand& command) { return contains(command.usage, "-- COMMAND"); }

// The platforms are known only once the plugins are loaded, which no other use of the options should wait for.
std::vector<Subcommand> subcommands_with_choices() {
  const Platforms platforms({});
  Strings platform_names;
  for (const Plugin& plugin : platforms.plugins()) platform_names.push_back(plugin.name());
  std::vector<Subcommand> commands = subcommands();
  for (Subcommand& command : commands) {
    command.options.push_back({"help", "", "describe this command"});
    for (Option& option : command.options) {
      if (option.name == "platform") option.choices = platform_names;
    }
  }
  return commands;
}

std::string bash_offer(const Strings& words) {
  return cat("mapfile -t COMPREPLY < <(compgen -W ", quote_words({join(words, " ")}), " -- \"$3\")");
}

std::string bash_value(const Option& option) {
  if (!option.choices.empty()) return bash_offer(option.choices);
  if (names_a_folder(option)) return "compopt -o dirnames";
  return names_a_file(option) ? "compopt -o default" : ":";
}

// The cases match "COMMAND PREVIOUS-WORD WORD".
std::string bash_cases(const Subcommand& command) {
  std::string cases;
  Strings spellings;
  for (const Option& option : command.options) {
    spellings.push_back("--" + option.name);
    if (!option.is_flag())
      cases += cat("    '", command.name, " --", option.name, " '*) ", bash_value(option), " ;;\n");
  }
  cases += cat("    '", command.name, " '*' -'*) ", bash_offer(spellings), " ;;\n");
  if (!command.choices.empty()) cases += cat("    '", command.name, " '*) ", bash_offer(command.choices), " ;;\n");
  return cases;
}

std::string bash_script(const std::vector<Subcommand>& commands) {
  std::string cases;
  Strings first_words = {"--help", "--version"};
  for (const Subcommand& command : commands) {
    first_words.push_back(command.name);
    cases += bash_cases(command);
  }
  return cat("_muster_offer() {\n  case \"$1 $2 $3\" in\n    ' '*) ", bash_offer(first_words), " ;;\n", cases,
             "    *) compopt -o default ;;\n  esac\n}\n", bash_function);
}

// Brackets and colons divide the parts of what zsh is told about an option.
std::string zsh_escaped(std::string_view text) {
  std::string escaped;
  for (const char letter : text) {
    if (std::string_view("[]:\\$`").find(letter) != std::string_view::npos) escaped += '\\';
    escaped += letter;
  }
  return escaped;
}

std::string zsh_value(const Option& option) {
  if (!option.choices.empty()) return cat('(', join(option.choices, " "), ')');
  if (names_a_folder(option)) return "_files -/";
  return names_a_file(option) ? "_files" : " ";
}

// Such as: *--device=[auto, cpu or cuda]:NAME:(auto cpu cuda)
std::string zsh_option(const Option& option) {
  const std::string description = cat('[', zsh_escaped(option.help), ']');
  if (option.is_flag()) return cat("--", option.name, description);
  return cat("*--", option.name, '=', description, ':', zsh_escaped(option.value), ':', zsh_value(option));
}

std::string zsh_case(const Subcommand& command) {
  Strings specifications;
  for (const Option& option : command.options) specifications.push_back(quote_words({zsh_option(option)}));
  std::string rest = "*:file:_files";
  if (takes_a_command(command)) rest = "*:::command:_normal";
  if (!command.choices.empty()) rest = cat(":argument:(", join(command.choices, " "), ')');
  specifications.push_back(quote_words({rest}));
  return cat("    ", command.name, ") _arguments -S \\\n      ", join(specifications, " \\\n      "), " ;;\n");
}

std::string zsh_script(const std::vector<Subcommand>& commands) {
  Strings summaries;
  std::string cases;
  for (const Subcommand& command : commands) {
    summaries.push_back(cat(command.name, ':', command.summary));
    cases += zsh_case(command);
  }
  return cat("#compdef muster\n_muster() {\n  local -a subcommands=(", quote_words(summaries), ")\n",
             "  if ((CURRENT == 2)); then\n    _describe command subcommands\n    return\n  fi\n",
             "  shift words\n  ((CURRENT--))\n  case $words[1] in\n", cases, "  esac\n}\n",
             "if [[ $funcstack[1] == _muster ]]; then _muster \"$@\"; else compdef _muster muster; fi\n");
}

int print_completion(const Invocation& invocation) {
  const Strings shell = invocation.parse().rest();
  if (shell == Strings{"bash"}) {
    print(bash_script(subcommands_with_choices()));
  } else if (shell == Strings{"zsh"}) {
    print(zsh_script(subcommands_with_choices()));
  } else {
    throw usage_error("expected `muster completion bash` or `muster completion zsh`");
  }
  return 0;
}

}  // namespace

Subcommand completion_command() {
  return {.name = "completion",
          .summary = "Print a script that makes a shell complete Muster's commands and options",
          .usage = "(bash | zsh)",
          .examples = {"source <(muster completion bash)", "source <(muster completion zsh)"},
          .run = print_completion,
          .choices = {"bash", "zsh"}};
}

}  // namespace muster::cli
