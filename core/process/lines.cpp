#include "process/lines.hpp"

#include <algorithm>

#include "muster/text.hpp"

namespace muster {
namespace {

// The whole report has to fit the 3,000 characters that Azure ML shows.
constexpr std::size_t tail_lines = 10;
constexpr std::size_t tail_line_length = 240;
constexpr std::size_t tail_bytes = 8192;

std::string printable(std::string_view line) {
  std::string text;
  for (std::size_t at = 0; at < line.size(); ++at) {
    if (line.substr(at, 2) == "\x1b[") {
      at = std::min(line.find_first_not_of("0123456789;?", at + 2), line.size());  // A colour or a cursor movement.
    } else {
      const bool is_control = static_cast<unsigned char>(line[at]) < ' ' && line[at] != '\t';
      text += is_control ? '?' : line[at];
    }
  }
  return text.size() <= tail_line_length ? text : text.substr(0, tail_line_length) + "...";
}

}  // namespace

std::string LineLabeller::feed(std::string_view bytes) {
  std::string out;
  out.reserve(bytes.size() + bytes.size() / 4);
  const bool has_returns = bytes.find('\r') != std::string_view::npos;  // Looking for one byte is far faster.
  while (!bytes.empty()) {
    const auto end = has_returns ? bytes.find_first_of("\r\n") : bytes.find('\n');
    if (end == std::string_view::npos) break;
    if (!has_returns && !after_return_ && partial_.empty()) {  // Nearly all output.
      out.append(label_).append(bytes.substr(0, end + 1));
      bytes.remove_prefix(end + 1);
      continue;
    }
    const std::size_t ending = bytes.substr(end, 2) == "\r\n" ? 2 : 1;
    take_line(out, bytes.substr(0, end), bytes.substr(end, ending));
    bytes.remove_prefix(end + ending);
  }
  partial_ += bytes;
  if (partial_.size() > longest_line) end_line(out, "", "\n");
  return out;
}

std::string LineLabeller::finish() {
  std::string out;
  if (!partial_.empty()) end_line(out, "", "\n");
  return out;
}

// A progress bar writes "\r10%\r20%\r\n", perhaps in pieces. An empty line beside a \r is only part of that drawing,
// and gets no label of its own.
void LineLabeller::take_line(std::string& out, std::string_view last_part, std::string_view ending) {
  const bool empty = last_part.empty() && partial_.empty();
  if (ending == "\r") {
    if (!empty) end_line(out, last_part, for_terminal_ ? "\r" : "\n");
    after_return_ = after_return_ || !empty;
  } else {
    if (!empty || !after_return_) end_line(out, last_part, ending);
    if (empty && after_return_ && for_terminal_) out += '\n';
    after_return_ = false;
  }
}

void LineLabeller::end_line(std::string& out, std::string_view last_part, std::string_view ending) {
  out.append(label_).append(partial_).append(last_part).append(ending);
  partial_.clear();
}

void OutputTail::append(std::string_view bytes) {
  bytes_ += bytes.substr(bytes.size() - std::min(bytes.size(), 2 * tail_bytes));
  if (bytes_.size() < 2 * tail_bytes) return;
  // The cut is made at a blank if one is near, so that no secret is cut into a part that the redactor would not know.
  const std::size_t cut = bytes_.size() - tail_bytes;
  const auto blank = bytes_.find_first_of(" \n", cut);
  bytes_.erase(0, blank < cut + tail_bytes / 2 ? blank : cut);
}

Strings OutputTail::lines(std::string_view label, const Redactor& redact) const {
  Strings lines;
  std::string_view rest = bytes_;
  while (!rest.empty() && lines.size() < tail_lines) {
    const auto end_of_previous = rest.find_last_of("\r\n");
    std::string_view line = rest.substr(end_of_previous + 1);
    rest = rest.substr(0, end_of_previous == std::string_view::npos ? 0 : end_of_previous);
    if (line.starts_with(label)) line.remove_prefix(label.size());
    if (!trim(line).empty()) lines.push_back(printable(redact(std::string(line))));
  }
  std::ranges::reverse(lines);
  return lines;
}

}  // namespace muster
