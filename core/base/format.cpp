#include "base/format.hpp"

#include <algorithm>
#include <array>
#include <ctime>

namespace muster {

std::string fixed(double value, int decimals) {
  std::array<char, 400> digits{};  // The largest double has 309 before the point.
  return {digits.data(), std::to_chars(digits.begin(), digits.end(), value, std::chars_format::fixed, decimals).ptr};
}

std::string significant(double value, int digits) {
  std::array<char, 32> text{};
  return {text.data(), std::to_chars(text.begin(), text.end(), value, std::chars_format::general, digits).ptr};
}

std::string count_of(std::int64_t count, std::string_view noun) { return cat(count, ' ', noun, count == 1 ? "" : "s"); }

std::string listed(Strings names) {
  constexpr std::size_t most_listed = 8;
  const std::size_t count = names.size();
  if (count <= most_listed) return join(names, ", ");
  names.resize(most_listed);
  return cat(join(names, ", "), " and ", count - most_listed, " more");
}

std::string printable(std::string_view line) {
  std::string text;
  for (std::size_t at = 0; at < line.size(); ++at) {
    if (line.substr(at, 2) == "\x1b[") {
      at = std::min(line.find_first_not_of("0123456789;?", at + 2), line.size());
    } else {
      const bool is_control = static_cast<unsigned char>(line[at]) < ' ' && line[at] != '\t';
      text += is_control ? '?' : line[at];
    }
  }
  return text;
}

std::vector<std::string_view> lines_of(std::string_view text) {
  const auto is_blank = [](char letter) { return letter == ' ' || letter == '\t' || letter == '\r'; };
  std::vector<std::string_view> lines;
  while (!text.empty()) {
    const std::string_view line = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(line.size() + 1, text.size()));
    if (!std::ranges::all_of(line, is_blank)) lines.push_back(line);
  }
  return lines;
}

std::string utc_text(std::chrono::system_clock::time_point time) {
  const auto whole_seconds = std::chrono::floor<std::chrono::seconds>(time);
  const std::time_t seconds = std::chrono::system_clock::to_time_t(whole_seconds);
  std::tm parts{};
  ::gmtime_r(&seconds, &parts);
  std::array<char, 64> text{};
  const std::size_t length = std::strftime(text.data(), text.size(), "%FT%T", &parts);
  const auto milliseconds = (time - whole_seconds) / std::chrono::milliseconds(1);
  return cat(std::string_view(text.data(), length), '.', cat(1000 + milliseconds).substr(1), 'Z');
}

std::string table(const std::vector<Strings>& rows) {
  std::vector<std::size_t> widths;
  for (const Strings& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (std::size_t at = 0; at < row.size(); ++at) widths[at] = std::max(widths[at], row[at].size());
  }
  std::string text;
  for (const Strings& row : rows) {
    for (std::size_t at = 0; at < row.size(); ++at) {
      text += row[at];
      if (at + 1 < row.size()) text.append(widths[at] - row[at].size() + 2, ' ');
    }
    text += '\n';
  }
  return text;
}

}  // namespace muster
