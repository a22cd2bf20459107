#include "yaml/syntax_errors.hpp"

#include <re2/re2.h>

#include <array>
#include <boost/algorithm/string/classification.hpp>
#include <boost/algorithm/string/split.hpp>

namespace muster {
namespace {

// They are what web pages, word processors and other languages leave in a file.
struct Intruder {
  const char* pattern;
  const char* cause;
};
constexpr std::array intruders = {
    Intruder{R"((^|\s)(//|/\*))", "it has a comment, which JSON does not allow and YAML begins with #"},
    Intruder{"(^|:|-)\\s*\xC2\xA0", "it has a no-break space (U+00A0); type a plain one"},
    Intruder{"\xE2\x80\x8B|\xE3\x80\x80", "it has an invisible or a wide space; type the line again"},
    Intruder{"\xEF\xBC\x9A", "it has a full-width colon (U+FF1A); type a plain one"},
    Intruder{"[:,{[]\\s*\xE2\x80[\x98\x9C]|^\\s*\xE2\x80[\x98\x9C]", "it has curly quotes; type straight ones"},
};

bool has(const std::string& line, const char* pattern) { return RE2::PartialMatch(line, RE2(pattern, RE2::Latin1)); }

class Lines {
 public:
  explicit Lines(std::string_view text) { boost::split(lines_, text, boost::is_any_of("\n")); }

  [[nodiscard]] std::string at(std::size_t line) const { return line - 1 < lines_.size() ? lines_[line - 1] : ""; }

  // Lines without a key run together into one text, and the parser notices only at the next key.
  [[nodiscard]] std::size_t start_of_keyless_lines(std::size_t line) const {
    constexpr std::size_t furthest = 20;
    std::size_t start = line;
    for (std::size_t before = line - 1; before > 0 && line - before < furthest; --before) {
      if (has(at(before), R"(^\s*(#|$))")) continue;
      if (has(at(before), R"(^[^/]*:(\s|$)|^\s*-)")) break;
      start = before;
    }
    return start;
  }

  [[nodiscard]] std::optional<SyntaxError> find_intruder(std::size_t first, std::size_t last) const {
    for (std::size_t line = first; line <= last; ++line) {
      for (const auto& [pattern, cause] : intruders) {
        if (has(at(line), pattern)) return SyntaxError{line, cause};
      }
    }
    return std::nullopt;
  }

 private:
  Strings lines_;
};

SyntaxError explain_misplaced_colon(const Lines& lines, std::size_t first, std::size_t line) {
  if (has(lines.at(first), R"(^\s*[\w-]+:\S)")) return {first, "a blank must follow the colon"};
  if (first < line) return {first, "it has neither a `key: ` nor the indentation of a value"};
  if (has(lines.at(line), R"(:\s.*:(\s|$))")) return {line, "its value has a colon in it; put the value in quotes"};
  return {line, "it is indented further than the key before it, which has a value already"};
}

}  // namespace

SyntaxError explain_yaml_error(std::string_view text, const YamlComplaint& complaint) {
  const Lines lines(text);
  const auto& [problem, line, context, context_line] = complaint;
  const bool lacks_colon = contains(context, "simple key");
  const std::size_t first = lacks_colon ? context_line : lines.start_of_keyless_lines(line);
  if (has(lines.at(line), R"(^ *\t)")) return {line, "indent with spaces, not tabs"};
  if (const auto intruder = lines.find_intruder(first, lacks_colon ? first : line)) return *intruder;
  if (lacks_colon || contains(problem, "mapping values")) return explain_misplaced_colon(lines, first, line);
  if (contains(context, "quoted scalar") && contains(problem, "unexpected"))
    return {context_line, "a quote is opened here, and never closed"};
  if (contains(problem, "expected ','"))
    return {context_line,
            cat("a bracket is opened here, and line ", line, " has no comma or closing one where it must")};
  if (contains(context, "block"))
    return {line, cat(problem, "; check its quotes, and its indentation against line ", context_line)};
  return {line, problem};
}

SyntaxError explain_json_error(std::string_view text, const std::string& problem, std::size_t line) {
  constexpr std::size_t lines_to_the_next_value = 3;
  return Lines(text).find_intruder(line, line + lines_to_the_next_value).value_or(SyntaxError{line, problem});
}

}  // namespace muster
