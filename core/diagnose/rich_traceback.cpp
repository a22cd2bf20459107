// rich draws a box, and wraps long lines at the box's width. It keeps the space at which it has broken a message:
//
//   ╭──────── Traceback (most recent call last) ────────╮
//   │ /opt/venv/lib/python3.11/site-packages/torch/dist │
//   │ ributed/distributed_c10d.py:2935 in all_reduce    │
//   │                                                   │
//   │ ❱ 2935 │   work.wait()                            │
//   ╰───────────────────────────────────────────────────╯
//   RuntimeError: [pair.cc:547] Connection closed by␣
//   peer [10.0.0.2]:4711
#include "diagnose/rich_traceback.hpp"

#include <map>

#include "base/format.hpp"
#include "diagnose/error_scan.hpp"

namespace muster {
namespace {

constexpr std::string_view heading = "Traceback (most recent call last)";
constexpr std::string_view wall = "│";

std::ptrdiff_t letters_in(std::string_view text) {
  return std::ranges::count_if(text, [](char byte) { return (static_cast<unsigned char>(byte) >> 6U) != 2; });
}

// Makes `  File "train.py", line 8, in step` of "train.py:8 in step". It is "" for any other text.
std::string frame_line(std::string_view text) {
  const std::size_t colon = text.rfind(':');
  if (colon == std::string_view::npos) return "";
  std::string_view rest = text.substr(colon + 1);
  const std::string_view number = rest.substr(0, rest.find_first_not_of("0123456789"));
  rest = trim(rest.substr(number.size()));
  if (number.empty() || !rest.starts_with("in")) return "";
  return cat("  File \"", text.substr(0, colon), "\", line ", number, ", in ", trim(rest.substr(2)));
}

// Follows the lines of one rank.
class Unboxer {
 public:
  void read(std::string_view prefix, std::string_view line, Strings& plain) {
    if (line.starts_with("╭") && contains(line, heading)) {
      *this = {};
      width_ = letters_in(line);
      is_in_box_ = true;
      plain.push_back(cat(prefix, heading, ':'));
    } else if (is_in_box_ && (line.starts_with(wall) || line.starts_with("╰"))) {
      read_box(prefix, line, plain);
    } else if (wrapped_) {
      plain[*wrapped_] += line;
      if (!is_wrapped(line)) wrapped_.reset();
    } else {
      if (std::exchange(awaits_message_, false) && is_wrapped(line)) wrapped_ = plain.size();
      plain.push_back(cat(prefix, line));
    }
  }

  [[nodiscard]] bool is_busy() const { return is_in_box_ || awaits_message_ || wrapped_; }

 private:
  // A frame's place has no margin of its own, and its code and its locals have.
  void read_box(std::string_view prefix, std::string_view line, Strings& plain) {
    is_in_box_ = line.starts_with(wall);
    awaits_message_ = !is_in_box_;
    line.remove_prefix(std::min(line.size(), wall.size() + 1));
    if (line.ends_with(wall)) line.remove_suffix(wall.size());
    const bool is_place = is_in_box_ && !line.empty() && std::isgraph(static_cast<unsigned char>(line.front())) != 0;
    if (is_place) {
      place_ += trim(line);
    } else if (const std::string frame = frame_line(std::exchange(place_, "")); !frame.empty()) {
      plain.push_back(cat(prefix, frame));
    }
  }

  [[nodiscard]] bool is_wrapped(std::string_view line) const {
    return line.ends_with(' ') || letters_in(line) == width_;
  }

  std::ptrdiff_t width_ = 0;
  bool is_in_box_ = false;
  bool awaits_message_ = false;
  std::string place_;
  std::optional<std::size_t> wrapped_;  // The line that the next one goes on with.
};

}  // namespace

Strings with_plain_tracebacks(const Strings& lines) {
  Strings plain;
  std::map<int, Unboxer> by_rank;
  for (const std::string& written : lines) {
    const std::string shown = printable(written);
    std::string_view line = shown;
    Unboxer& unboxer = by_rank[take_rank_prefixes(line)];
    if (unboxer.is_busy() || line.starts_with("╭")) {
      unboxer.read(std::string_view(shown).substr(0, shown.size() - line.size()), line, plain);
    } else {
      plain.push_back(written);
    }
  }
  return plain;
}

}  // namespace muster
