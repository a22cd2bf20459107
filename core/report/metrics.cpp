#include "report/metrics.hpp"

#include <fstream>

#include "base/parse_json.hpp"

namespace muster {
namespace {

constexpr std::size_t longest_line = 65536;

// Python's json writes NaN and Infinity bare. Quoted, they are JSON.
std::string quote_non_finite(std::string line) {
  for (const std::string_view word : {"NaN", "-Infinity", "Infinity"}) {
    for (auto at = line.find(word); at != std::string::npos; at = line.find(word, at + word.size())) {
      if (trim(std::string_view(line).substr(0, at)).ends_with("\":"))
        line.replace(at, word.size(), cat('"', word, '"'));
    }
  }
  return line;
}

std::optional<double> number_of(const Json& value) {
  const std::string& text = value.text();
  double number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  return error == std::errc{} && end == text.data() + text.size() ? std::optional(number) : std::nullopt;
}

}  // namespace

std::optional<std::vector<Metric>> MetricsReader::next(bool to_the_end) {
  std::string bytes(longest_line, '\0');
  std::ifstream file(file_, std::ios::binary);
  bytes.resize(file.seekg(offset_).read(bytes.data(), longest_line).gcount());
  if (const auto last = bytes.rfind('\n'); last != std::string::npos) {
    bytes.resize(last + 1);
  } else if (bytes.empty() || (bytes.size() < longest_line && !to_the_end)) {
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
  if (!entry.is_object())
    return warn_(
        R"(skipping a line of MUSTER_METRICS; expected one object of up to 64 KiB, such as {"step": 3, "loss": 0.2})");
  const double step = parse_number(entry["step"].text()).value_or(static_cast<double>(lines_));
  const double time = std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
  ++lines_;
  for (const Json& item : entry.items()) {
    if (item.key() == "step" || item.is_null()) continue;
    const auto value = number_of(item);
    if (value)
      metrics.push_back({item.key(), *value, std::llround(std::clamp(step, -largest_step, largest_step)), time});
    if (!value) warn_(cat("skipping ", excerpt(item.key()), " in MUSTER_METRICS; expected a number"));
  }
}

}  // namespace muster
