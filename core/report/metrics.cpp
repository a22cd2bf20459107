#include "report/metrics.hpp"

#include <fstream>

#include "base/parse_json.hpp"

namespace muster {
namespace {

constexpr std::size_t longest_line = 65536;

// Python's json module writes {"loss": NaN}, which is not JSON. This turns it into {"loss": "NaN"}, which is.
std::string quote_non_finite(std::string line) {
  for (const std::string_view word : {"NaN", "-Infinity", "Infinity"}) {
    for (auto at = line.find(word); at != std::string::npos; at = line.find(word, at + word.size())) {
      const std::string_view before = trim(std::string_view(line).substr(0, at));
      const bool is_value = before.ends_with("\":");
      if (is_value) line.replace(at, word.size(), cat('"', word, '"'));
    }
  }
  return line;
}

// Unlike parse_number, this accepts NaN and the infinities: a loss that has diverged is worth reporting.
std::optional<double> number_of(const Json& value) {
  const std::string& text = value.text();
  double number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc{} || end != text.data() + text.size()) return std::nullopt;
  return number;
}

}  // namespace

std::optional<std::vector<Metric>> MetricsReader::next(bool to_the_end) {
  std::string bytes(longest_line, '\0');
  std::ifstream file(file_, std::ios::binary);
  file.seekg(offset_);
  file.read(bytes.data(), longest_line);
  bytes.resize(file.gcount());
  if (bytes.empty()) return std::nullopt;

  // The worker may be in the middle of a line, so the bytes after the last line break are left for the next call. A
  // line that fills the whole buffer is too long ever to be read, and is taken so that it can be skipped.
  const auto last_break = bytes.rfind('\n');
  if (last_break != std::string::npos) {
    bytes.resize(last_break + 1);
  } else if (bytes.size() < longest_line && !to_the_end) {
    return std::nullopt;
  }
  offset_ += std::ssize(bytes);
  std::vector<Metric> metrics;
  for (const std::string& line : split(bytes, "\n")) read_line(line, metrics);
  return metrics;
}

void MetricsReader::read_line(std::string_view line, std::vector<Metric>& metrics) {
  constexpr double largest_step = 9e15;
  const Json entry = parse_json_or_null(quote_non_finite(std::string(line)));
  if (!entry.is_object()) {
    warn_(
        R"(skipping a line of MUSTER_METRICS; expected one object of up to 64 KiB, such as {"step": 3, "loss": 0.2})");
    return;
  }
  const double written_step = parse_number(entry["step"].text()).value_or(static_cast<double>(lines_));
  const std::int64_t step = std::llround(std::clamp(written_step, -largest_step, largest_step));
  const double time = std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
  ++lines_;
  for (const Json& item : entry.items()) {
    if (item.key() == "step" || item.is_null()) continue;
    const auto value = number_of(item);
    if (value) {
      metrics.push_back({item.key(), *value, step, time});
    } else {
      warn_(cat("skipping ", excerpt(item.key()), " in MUSTER_METRICS; expected a number"));
    }
  }
}

}  // namespace muster
