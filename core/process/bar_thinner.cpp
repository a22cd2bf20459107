#include "process/bar_thinner.hpp"

#include <utility>

#include "base/format.hpp"
#include "process/lines.hpp"

namespace muster {

std::string BarThinner::feed(std::string lines, std::string_view label, Clock::time_point now) {
  if (!holds_drawing() && !contains(lines, "\r") && !follows_drawing_) return lines;
  std::string out;
  for (std::string_view rest = lines; !rest.empty();) {
    const std::string_view line = take_line(rest);
    if (!line.ends_with('\r')) {
      if (!is_erased_) out += flush();
      const bool only_ends_bar = std::exchange(follows_drawing_, false) && line == "\n";
      if (!only_ends_bar) out += line;
      continue;
    }
    follows_drawing_ = true;
    const std::string_view drawing = line.substr(0, line.size() - 1);
    is_erased_ = trim(printable(drawing.substr(label.size()))).empty();
    if (is_erased_) continue;
    held_ = cat(drawing, '\n');
    if (last_written_ && now < *last_written_ + between_lines) continue;
    last_written_ = now;
    out += flush();
  }
  return out;
}

std::string BarThinner::flush() { return std::exchange(held_, ""); }

}  // namespace muster
