#include "base/line_pattern.hpp"

#include <regex>

#include "muster/error.hpp"

namespace muster {

struct LinePattern::Compiled {
  std::regex expression;
};

LinePattern::LinePattern(std::string text) : text_(std::move(text)) {
  try {
    // By default the search backtracks, and an ambiguous pattern would hold the event loop for ever.
    constexpr auto grammar = std::regex::ECMAScript | std::regex_constants::__polynomial;
    compiled_ = std::make_shared<const Compiled>(Compiled{std::regex(text_, grammar)});
  } catch (const std::regex_error& error) {
    throw usage_error("the pattern ", excerpt(text_), " is no regular expression: ", error.what());
  }
}

// A search can take time in the square of the line's length.
std::optional<std::string> LinePattern::find_in(std::string_view line) const {
  constexpr std::size_t longest_searched = 1024;
  const std::string searched(line.substr(0, longest_searched));
  std::smatch match;
  if (!std::regex_search(searched, match, compiled_->expression)) return std::nullopt;
  return match.str(1);
}

bool LinePattern::matches_any(std::string_view lines) const {
  return std::ranges::any_of(split(lines, "\r\n"),
                             [this](const std::string& line) { return find_in(line).has_value(); });
}

}  // namespace muster
