// Builds the line that bash gets from a job file's `command`.
//
// Azure ML pastes each value in as it is, without quotes. A part in $[[ ... ]] is dropped if an input in it has no
// value. With the input `lr` set to 0.1 and no value for `seed`:
//
//   written:   python train.py --lr ${{inputs.lr}} $[[--seed ${{inputs.seed}}]]
//   resolved:  python train.py --lr 0.1
#include "bindings.hpp"
#include "muster/kit/shell.hpp"

namespace muster::azureml {
namespace {

constexpr std::size_t longest_line = 131072;  // This is Linux's limit on one argument.
constexpr std::string_view shell_special_letters = " \t\n;&|<>()";

// The quote that is open at the end of `line`, or 0.
char open_quote(std::string_view line) {
  kit::ShellLexer lexer(line, kit::ShellLexer::Substitutions::plain_letters);
  lexer.take_word(/*ends=*/"");
  return lexer.open_quote();
}

// The platform's own paths need no quoting, but a local folder that stands in for one may. If the path lands inside the
// user's own quotes, those are closed before it and opened again after it: within "...", /my data becomes "'/my data'".
std::string quoted_path(const std::string& path, char enclosing_quote) {
  std::string quoted = kit::shell_quoted(path);
  if (path.empty() || quoted == path) return path;
  if (enclosing_quote == 0) return quoted;
  return cat(enclosing_quote, quoted, enclosing_quote);
}

void report_unknown_name(const kit::Field& command, const std::string& name, const Bindings& bindings) {
  const std::string section = name.substr(0, name.find('.'));
  const std::string short_name = name.substr(name.find('.') + 1);
  std::string complaint = "is not something that a command can name";
  if (section == "inputs") complaint = "is not an input";
  if (section == "outputs") complaint = "is not an output";
  if (section == "search_space") complaint = "is not in the search space";

  Strings known;
  for (const auto& [other, binding] : bindings) known.push_back(other);
  std::string cure = "declare it";
  if (!known.empty()) cure += ", or " + kit::suggest(name, known);
  command.error(cat("has ${{", name, "}}, but ", excerpt(short_name), ' ', complaint), cure);
}

void paste_value(const kit::Field& command, const std::string& name, const Binding& binding, std::string& line) {
  const std::string value = binding.value.value_or("");
  const char quote = open_quote(line);
  if (binding.is_path) {
    line += quoted_path(value, quote);
    return;
  }
  if (quote == 0 && value.find_first_of(shell_special_letters) != std::string::npos)
    command.warn(cat("has ${{", name, "}} without quotes, and bash will split or act on its value"),
                 cat("write '${{", name, "}}'"));
  line += value;
}

enum class Part : std::uint8_t { required, optional };

// Appends `text` to `line` with its ${{...}} resolved. Returns whether every placeholder had a value.
bool append_resolved(const kit::Field& command, std::string_view text, const Bindings& bindings, Part part,
                     std::string& line) {
  constexpr std::string_view opening = "${{";
  constexpr std::string_view closing = "}}";
  bool complete = true;
  while (line.size() < longest_line) {
    const auto open = text.find(opening);
    if (open == std::string_view::npos) break;
    const auto close = text.find(closing, open);
    if (close == std::string_view::npos) {
      command.error("has a ${{ that is never closed", "end it with }}");
      break;
    }
    const auto name_start = open + opening.size();
    const std::string name(trim(text.substr(name_start, close - name_start)));
    line += text.substr(0, open);
    text.remove_prefix(close + closing.size());

    const auto found = bindings.find(name);
    if (found == bindings.end()) {
      report_unknown_name(command, name, bindings);
      continue;
    }
    const Binding& binding = found->second;
    if (!binding.value) complete = false;
    if (!binding.value && part == Part::required)
      command.error(cat("has ${{", name, "}}, which has no value"), "give it one, or put that part in $[[ ... ]]");
    paste_value(command, name, binding, line);
  }
  line += text;
  return complete;
}

std::string_view without_trailing_blanks(std::string_view text) {
  while (text.ends_with(' ')) text.remove_suffix(1);
  return text;
}

// Writes a number as Python's str() writes a float: 0.001 and 100.0, but 1e-05 and 1e+16.
std::string python_float(double value) {
  const bool positional = value == 0 || (std::abs(value) >= 1e-4 && std::abs(value) < 1e16);
  const auto format = positional ? std::chars_format::fixed : std::chars_format::scientific;
  std::array<char, 48> digits{};
  char* const end = std::to_chars(digits.begin(), digits.end(), value, format).ptr;
  std::string text(digits.data(), end);
  if (positional && !contains(text, ".")) text += ".0";
  return text;
}

}  // namespace

void check_braces(const kit::Field& text) {
  const std::string& written = text.json().text();
  for (const char* section : {"inputs.", "outputs.", "search_space.", "parent."}) {
    for (auto at = written.find(section); at != std::string::npos; at = written.find(section, at + 1)) {
      const std::string_view before = without_trailing_blanks(std::string_view(written).substr(0, at));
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
  constexpr std::string_view opening = "$[[";
  constexpr std::string_view closing = "]]";
  while (contains(rest, opening)) {
    const auto open = rest.find(opening);
    const auto close = rest.find(closing, open);
    if (close == std::string_view::npos) {
      command.error("has a $[[ that is never closed", "end it with ]]");
      break;
    }
    append_resolved(command, rest.substr(0, open), bindings, Part::required, line);

    const auto part_start = open + opening.size();
    const std::string_view optional_part = rest.substr(part_start, close - part_start);
    const std::size_t size_without_part = line.size();
    const bool complete = append_resolved(command, optional_part, bindings, Part::optional, line);
    if (!complete) line.resize(size_without_part);
    rest.remove_prefix(close + closing.size());
  }
  append_resolved(command, rest, bindings, Part::required, line);
  // An apostrophe in a comment or a here-document is no quote.
  const bool is_plain = !contains(line, "#") && !contains(line, "<<");
  if (is_plain && open_quote(line) != 0)
    command.warn(cat("has a ", open_quote(line), " that is never closed"), "close it, or put a \\ before it");
  return line;
}

// To PyYAML a float with an exponent needs both a point and a sign in the exponent.
bool is_python_text(const Json& scalar) {
  if (scalar.kind() != Json::Kind::number) return scalar.kind() == Json::Kind::string;
  const std::string spelling = upper(scalar.text());
  const bool is_complete = contains(spelling, ".") && (contains(spelling, "E-") || contains(spelling, "E+"));
  return contains(spelling, "E") && !is_complete;
}

std::string python_text(const kit::Field& literal) {
  std::string text = literal.text();
  if (literal.json().kind() == Json::Kind::boolean) return text == "true" ? "True" : "False";
  const bool is_float =
      literal.json().kind() == Json::Kind::number && !is_python_text(literal.json()) && contains(text, ".");
  if (!is_float) return text;
  return python_float(parse_number(text).value_or(0));
}

}  // namespace muster::azureml
