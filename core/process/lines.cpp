#include "process/lines.hpp"

#include <algorithm>

#include "base/format.hpp"
#include "base/parse_json.hpp"

namespace muster {
namespace {

// Eight ranks' tracebacks and their launcher's summary must fit.
constexpr std::size_t tail_bytes = 96 << 10;
constexpr std::size_t longest_secret = 8 << 10;

// Google's log collector makes labels of what is under this key.
constexpr std::string_view labels_key = "logging.googleapis.com/labels";

std::string with_json_label(std::string_view line, const Json& object, const std::string& worker) {
  if (worker.empty() || object.has(labels_key)) return std::string(line);
  const std::size_t end = line.rfind('}');
  return cat(line.substr(0, end), object.items().empty() ? "" : ",", '"', labels_key,
             "\":", Json::object({{"worker", worker}}).dump(), line.substr(end));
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
    add_line(out, bytes.substr(0, end), bytes.substr(end, ending));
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
void LineLabeller::add_line(std::string& out, std::string_view last_part, std::string_view ending) {
  const bool empty = last_part.empty() && partial_.empty();
  if (ending == "\r") {
    if (!empty) end_line(out, last_part, "\r");
    after_return_ = after_return_ || !empty;
  } else {
    if (!empty || !after_return_) end_line(out, last_part, ending);
    if (empty && after_return_) out += '\n';
    after_return_ = false;
  }
}

void LineLabeller::end_line(std::string& out, std::string_view last_part, std::string_view ending) {
  out.append(label_).append(partial_).append(last_part).append(ending);
  partial_.clear();
}

std::string_view take_line(std::string_view& lines) {
  std::size_t length = std::min(lines.find_first_of("\r\n"), lines.size() - 1) + 1;
  if (lines.substr(length - 1, 2) == "\r\n") ++length;
  const std::string_view line = lines.substr(0, length);
  lines.remove_prefix(length);
  return line;
}

std::string restyle_lines(std::string_view lines, std::string_view label, const LineStyle& style) {
  std::string out;
  while (!lines.empty()) {
    std::string_view line = take_line(lines);
    // Only the line break that ends a progress bar has no label.
    if (!line.starts_with(label)) {
      out += line;
      continue;
    }
    line.remove_prefix(label.size());
    const bool may_be_json = style.json_worker && line.starts_with('{') && trim(line).ends_with('}');
    const Json object = may_be_json ? parse_json_or_null(line) : Json();
    if (object.is_object()) {
      out += with_json_label(line, object, *style.json_worker);
    } else {
      out.append(style.prefix).append(line);
    }
  }
  return out;
}

std::string BarEraser::operator()(std::string_view lines) {
  std::string out;
  for (const char letter : lines) {
    if (shows_bar_ && letter != '\n') out += "\x1b[K";
    out += letter;
    shows_bar_ = letter == '\r';
  }
  return out;
}

// Two halves take turns, so that no byte is copied twice.
void OutputTail::append(std::string_view bytes) {
  if (bytes.size() > tail_bytes) {
    halves_ = {};
    is_cut_ = true;
    bytes.remove_prefix(bytes.size() - tail_bytes);
  }
  if (halves_.at(newer_).size() >= tail_bytes) {
    newer_ = 1 - newer_;
    is_cut_ = is_cut_ || !halves_.at(newer_).empty();
    halves_.at(newer_).clear();
  }
  halves_.at(newer_) += bytes;
}

Strings OutputTail::lines(std::string_view label, const Redactor& redact) const {
  std::string bytes = halves_.at(1 - newer_) + halves_.at(newer_);
  // The first line may begin with the rest of a secret, which the redactor would not know.
  std::size_t cut = bytes.find('\n');
  if (cut >= tail_bytes / 2) cut = std::min(bytes.size(), longest_secret);
  if (is_cut_) bytes.erase(0, cut);
  std::string text;
  for (std::string_view line : lines_of(bytes)) {
    if (line.starts_with(label)) line.remove_prefix(label.size());
    // Each drawing of a progress bar has its label.
    const std::size_t redrawn = label.empty() ? std::string::npos : line.rfind(cat('\r', label));
    if (redrawn != std::string::npos) line.remove_prefix(redrawn + 1 + label.size());
    text.append(line).append("\n");
  }
  text = redact(text);
  const std::vector<std::string_view> lines = lines_of(text);
  constexpr std::ptrdiff_t most_lines = 1500;
  return {lines.end() - std::min(std::ssize(lines), most_lines), lines.end()};
}

}  // namespace muster
