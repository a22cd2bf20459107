// Azure ML pastes values into the command as they are, and hands the line to bash.
#include "job_file.hpp"

namespace muster::azureml {
namespace {

constexpr std::size_t longest_line = 131072;  // Linux's limit on one argument
constexpr std::string_view plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=/.,:@%";

// The quote that is open at the end of `line`, or 0.
char open_quote(std::string_view line) {
  char quote = 0;
  for (std::size_t at = 0; at < line.size(); ++at) {
    if (line[at] == '\\' && quote != '\'') {
      ++at;
    } else if (line[at] == quote) {
      quote = 0;
    } else if (quote == 0 && (line[at] == '\'' || line[at] == '"')) {
      quote = line[at];
    }
  }
  return quote;
}

// The platform's own paths need no quoting, but a folder that stands in for one may.
std::string quoted_path(const std::string& path, char quote) {
  if (path.find_first_not_of(plain) == std::string::npos) return path;
  const std::string outer = quote == 0 ? "" : cat(quote);
  std::string text = outer + "'";
  for (const char letter : path) text += letter == '\'' ? "'\\''" : cat(letter);
  return cat(text, "'", outer);
}

const Binding* look_up(const kit::Field& command, const std::string& name, const Bindings& bindings) {
  if (const auto found = bindings.find(name); found != bindings.end()) return &found->second;
  const std::string section = name.substr(0, name.find('.'));
  Strings known;
  for (const auto& [other, binding] : bindings) known.push_back(other);
  std::string what = "is not something that a command can name";
  if (section == "inputs" || section == "outputs") what = "is not an " + section.substr(0, section.size() - 1);
  if (section == "search_space") what = "is not in the search space";
  command.error(cat("has ${{", name, "}}, but ", excerpt(name.substr(name.find('.') + 1)), ' ', what),
                cat("declare it", known.empty() ? "" : ", or " + kit::suggest(name, known)));
  return nullptr;
}

// Appends to `line`. Returns whether every placeholder had a value.
bool resolve(const kit::Field& command, std::string_view text, const Bindings& bindings, bool optional,
             std::string& line) {
  bool complete = true;
  for (auto open = text.find("${{"); open != std::string_view::npos && line.size() < longest_line;
       open = text.find("${{")) {
    const auto close = text.find("}}", open);
    if (close == std::string_view::npos) {
      command.error("has a ${{ that is never closed", "end it with }}");
      break;
    }
    const std::string name(trim(text.substr(open + 3, close - open - 3)));
    line += text.substr(0, open);
    text.remove_prefix(close + 2);
    const Binding* binding = look_up(command, name, bindings);
    if (binding == nullptr) continue;
    complete = complete && binding->value;
    if (!binding->value && !optional)
      command.error(cat("has ${{", name, "}}, which has no value"), "give it one, or put that part in $[[ ... ]]");
    const std::string value = binding->value.value_or("");
    if (!binding->is_path && open_quote(line) == 0 && value.find_first_of(" \t\n;&|<>()") != std::string::npos)
      command.warn(cat("has ${{", name, "}} without quotes, and bash will split or act on its value"),
                   cat("write '${{", name, "}}'"));
    line += binding->is_path ? quoted_path(value, open_quote(line)) : value;
  }
  line += text;
  return complete;
}

}  // namespace

void check_braces(const kit::Field& text) {
  const std::string& written = text.json().text();
  for (const char* section : {"inputs.", "outputs.", "search_space."}) {
    for (auto at = written.find(section); at != std::string::npos; at = written.find(section, at + 1)) {
      const std::string_view before =
          std::string_view(written).substr(0, at == 0 ? 0 : written.find_last_not_of(' ', at - 1) + 1);
      const auto close = written.find('}', at);
      if (!before.ends_with('{') || before.ends_with("${{") || close == std::string::npos) continue;
      const std::string name(trim(written.substr(at, close - at)));
      const std::string cure = cat("write ${{", name, "}}; in a Python f-string, ${{{{", name, "}}}}");
      if (before.ends_with("${")) text.error(cat("has ${", name, "}, with single braces"), cure);
      if (before.ends_with("{{")) text.error(cat("has {{", name, "}}, without a $"), cure);
    }
  }
}

std::string resolve_command(const kit::Field& command, const Bindings& bindings) {
  const std::string written = command.text();
  if (written.size() > longest_line) {
    command.error("is too long for one argument of bash", "put it in a script");
    return "";
  }
  check_braces(command);
  std::string line;
  std::string_view rest = written;
  for (auto open = rest.find("$[["); open != std::string_view::npos; open = rest.find("$[[")) {
    const auto close = rest.find("]]", open);
    if (close == std::string_view::npos) {
      command.error("has a $[[ that is never closed", "end it with ]]");
      break;
    }
    resolve(command, rest.substr(0, open), bindings, false, line);
    const std::size_t before = line.size();
    if (!resolve(command, rest.substr(open + 3, close - open - 3), bindings, true, line)) line.resize(before);
    rest.remove_prefix(close + 2);
  }
  resolve(command, rest, bindings, false, line);
  return line;
}

std::string python_text(const kit::Field& literal) {
  std::string text = literal.text();
  if (literal.json().kind() == Json::Kind::boolean) return text == "true" ? "True" : "False";
  // Without a point, YAML 1.1 has no float: 1e-5 stays text.
  if (literal.json().kind() != Json::Kind::number || !contains(text, ".")) return text;
  const double value = parse_number(text).value_or(0);
  const bool positional = value == 0 || (std::abs(value) >= 1e-4 && std::abs(value) < 1e16);
  std::array<char, 48> digits{};
  text.assign(digits.data(), std::to_chars(digits.begin(), digits.end(), value,
                                           positional ? std::chars_format::fixed : std::chars_format::scientific)
                                 .ptr);
  return positional && !contains(text, ".") ? text + ".0" : text;
}

}  // namespace muster::azureml
