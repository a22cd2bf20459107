#include "pattern/line_pattern.hpp"

#include <re2/re2.h>

#include <array>

#include "muster/error.hpp"

namespace muster {

LinePattern::LinePattern(const std::string& text) : expression_(std::make_shared<const RE2>(text, RE2::Quiet)) {
  if (!expression_->ok())
    throw usage_error("the pattern ", excerpt(text), " is no regular expression: ", excerpt(expression_->error()));
}

const std::string& LinePattern::text() const { return expression_->pattern(); }

std::optional<std::string> LinePattern::find_in(std::string_view line) const {
  std::array<re2::StringPiece, 2> match;
  if (!expression_->Match(line, 0, line.size(), RE2::UNANCHORED, match.data(), match.size())) return std::nullopt;
  return std::string(match[1]);
}

bool LinePattern::matches_any(std::string_view lines) const {
  return std::ranges::any_of(split(lines, "\r\n"),
                             [this](const std::string& line) { return find_in(line).has_value(); });
}

std::string without_times(std::string line) {
  static const RE2 moments(R"(\d{4}-\d\d-\d\dT?|\d+(:\d\d)+([.,]\d+)?)", RE2::Latin1);
  static const RE2 waits(R"((^|[^.\d])(\d+ ?(s|m|h|seconds?|minutes?))+\b)", RE2::Latin1);
  RE2::GlobalReplace(&line, moments, "");
  RE2::GlobalReplace(&line, waits, R"(\1)");
  return line;
}

}  // namespace muster
