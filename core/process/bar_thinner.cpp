#include "process/bar_thinner.hpp"

#include <utility>

#include "base/format.hpp"
#include "process/lines.hpp"

namespace muster {

namespace {

constexpr std::string_view cursor_up = "\x1b[A";

// A bar below another is drawn by going down to its line and up again. Any other returns to the start of its own.
std::optional<std::string_view> drawing_in(std::string_view line) {
  std::string_view drawing = line.substr(0, line.size() - 1);
  if (!line.ends_with('\r') && !drawing.ends_with(cursor_up)) return std::nullopt;
  while (drawing.ends_with(cursor_up)) drawing.remove_suffix(cursor_up.size());
  return drawing;
}

}  // namespace

std::string BarThinner::feed(std::string lines, std::string_view label, Clock::time_point now) {
  if (!holds_drawing() && !follows_drawing_ && !contains(lines, "\r") && !contains(lines, "\x1b")) return lines;
  std::string out;
  for (std::string_view rest = lines; !rest.empty();) {
    const std::string_view line = take_line(rest);
    const std::optional<std::string_view> drawing = drawing_in(line);
    if (!drawing) {
      const bool only_goes_down = follows_drawing_ && is_nested_ && line == cat(label, '\n');
      if (only_goes_down) continue;
      if (line == held_) held_.clear();
      out += flush();
      const bool only_ends_bar = std::exchange(follows_drawing_, false) && line == "\n";
      if (!only_ends_bar) out += line;
      continue;
    }
    follows_drawing_ = true;
    is_nested_ = contains(line, cursor_up);
    is_erased_ = trim(printable(drawing->substr(label.size()))).empty();
    if (is_erased_) continue;
    held_ = cat(*drawing, '\n');
    if (last_written_ && now < *last_written_ + between_lines) continue;
    last_written_ = now;
    out += flush();
  }
  return out;
}

std::string BarThinner::flush() {
  std::string drawing = std::exchange(held_, "");
  return is_erased_ ? "" : drawing;
}

}  // namespace muster
