#include "report/metrics.hpp"

#include <ranges>
#include <set>

#include "base/format.hpp"
#include "base/parse_json.hpp"

namespace muster {
namespace {

constexpr std::size_t longest_line = 65536;
constexpr std::int64_t never_skimmed = 2 * longest_line;  // At the end of a backlog.
constexpr const char* bad_line_warning =
    R"(skipping a line of MUSTER_METRICS; expected one object of up to 64 KiB, such as {"step": 3, "loss": 0.2})";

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

// A hash of a line without its numbers. Lines of one shape have the same metrics, so the last of them has the latest.
std::uint64_t shape_of(std::string_view line) {
  std::uint64_t hash = 0;
  bool is_quoted = false;
  char previous = 0;
  for (const char letter : line) {
    if (letter == '"' && previous != '\\') is_quoted = !is_quoted;
    previous = letter;
    const bool is_of_number = (letter >= '0' && letter <= '9') || letter == '.' || letter == '-';
    if (is_quoted || !is_of_number) hash = hash * 1'000'003 + static_cast<unsigned char>(letter);
  }
  return hash;
}

// Such as {"muster_rank": 3, "loss": 0.2}. It may follow the half line of a worker that died.
int rank_of_line(std::string_view line) {
  constexpr std::string_view mark = R"({"muster_rank": )";
  const std::size_t at = line.find(mark);
  int rank = 0;
  if (at != std::string_view::npos) std::from_chars(line.data() + at + mark.size(), line.data() + line.size(), rank);
  return std::max(rank, 0);
}

std::string read_at(int file, std::int64_t offset, std::size_t most) {
  std::string bytes(most, '\0');
  const ssize_t count = ::pread(file, bytes.data(), most, offset);
  bytes.resize(std::max<ssize_t>(count, 0));
  return bytes;
}

// A line without a step has its `number` for one.
bool read_object(std::string_view text, std::int64_t number, Metrics& metrics, const Warn& warn) {
  constexpr double largest_step = 9e15;
  const Json entry = parse_json_or_null(quote_non_finite(std::string(text)));
  if (!entry.is_object()) return false;
  const double written_step = parse_number(entry["step"].text()).value_or(static_cast<double>(number));
  const std::int64_t step = std::llround(std::clamp(written_step, -largest_step, largest_step));
  const double time = std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
  for (const Json& item : entry.items()) {
    if (item.key() == "step" || item.key() == "muster_rank" || item.is_null()) continue;
    const auto value = number_of(item);
    if (value) {
      metrics.push_back({item.key(), *value, step, time});
    } else {
      warn(cat("skipping ", excerpt(item.key()), " in MUSTER_METRICS; expected a number"));
    }
  }
  return true;
}

}  // namespace

std::optional<Metrics> MetricsReader::next(Mode mode, bool to_the_end, std::int64_t limit) {
  const int most_reads = mode == Mode::skim ? 512 : 16;
  std::optional<Metrics> metrics;
  for (int reads = 0; reads < most_reads; ++reads) {
    const std::string bytes = next_lines(to_the_end, limit);
    if (bytes.empty()) break;
    if (!metrics) metrics.emplace();
    if (!bytes.ends_with('\n')) {
      if (rank_of_line(bytes) == 0) read_unfinished(bytes, lines_, *metrics);
      continue;
    }
    Lines lines = lines_of(bytes);
    std::erase_if(lines, [](std::string_view line) { return rank_of_line(line) != 0; });
    if (mode == Mode::skim && unread_bytes() > never_skimmed) {
      skim(lines, *metrics);
      continue;
    }
    for (const std::string_view line : lines) {
      if (read_line(line, lines_, *metrics)) ++lines_;
    }
  }
  return metrics;
}

bool MetricsReader::offer_next(const Take& take, bool to_the_end) {
  constexpr std::size_t most_shapes = 4096;
  const std::string bytes = next_lines(to_the_end, INT64_MAX);
  if (unwanted_shapes_.size() > most_shapes) forget_unwanted();
  for (const std::string_view line : lines_of(bytes)) {
    const int rank = rank_of_line(line);
    const std::uint64_t shape = (shape_of(line) * 1'000'003) + rank;
    std::int64_t& number = lines_by_rank_[rank];
    if (unwanted_shapes_.contains(shape)) {
      ++number;
      continue;
    }
    Metrics metrics;
    if (!bytes.ends_with('\n')) {
      read_unfinished(line, number, metrics);
    } else if (!read_line(line, number, metrics)) {
      continue;
    }
    ++number;
    bool is_wanted = false;
    for (const Metric& metric : metrics) {
      if (take(rank, metric)) is_wanted = true;
    }
    if (!is_wanted && !metrics.empty()) unwanted_shapes_.insert(shape);
  }
  return !bytes.empty();
}

std::int64_t MetricsReader::bytes_read() const {
  std::int64_t bytes = 0;
  for (const Position& position : positions_) bytes += position.offset;
  return bytes;
}

std::int64_t MetricsReader::unread_bytes() const { return files_.total_size() - bytes_read(); }

std::string MetricsReader::next_lines(bool to_the_end, std::int64_t limit) {
  const std::size_t most = std::clamp<std::int64_t>(limit - bytes_read(), 0, longest_line);
  const std::vector<int> files = files_.descriptors();
  positions_.resize(files.size());
  for (std::size_t at = 0; at < files.size(); ++at) {
    std::string bytes = read_from(files[at], positions_[at], to_the_end, most);
    if (!bytes.empty()) return bytes;
  }
  return "";
}

std::string MetricsReader::read_from(int file, Position& position, bool to_the_end, std::size_t most) {
  constexpr std::size_t bytes_compared = 4096;
  if (read_at(file, position.offset - std::ssize(position.before), position.before.size()) != position.before) {
    warn_("MUSTER_METRICS was overwritten, so some metrics may be missed; open it for appending");
    position = {};
  }
  std::string bytes = read_at(file, position.offset, most);

  // The worker may be in the middle of a line, so the bytes after the last line break are left for the next call. A
  // line that fills the whole buffer is too long ever to be read, and is taken up to where an object may begin.
  const auto last_break = bytes.rfind('\n');
  const auto last_brace = bytes.rfind('{');
  if (last_break != std::string::npos) {
    bytes.resize(last_break + 1);
  } else if (bytes.size() < longest_line && !to_the_end) {
    return "";
  } else if (bytes.size() == longest_line && last_brace != std::string::npos && last_brace > 0) {
    bytes.resize(last_brace);
  }
  position.offset += std::ssize(bytes);
  if (!bytes.empty()) position.before = bytes.substr(bytes.size() - std::min(bytes.size(), bytes_compared));
  return bytes;
}

void MetricsReader::skim(const Lines& lines, Metrics& metrics) {
  // Lines that are skipped are counted by their looks.
  const auto seems_valid = [](std::string_view line) { return line.starts_with('{'); };
  lines_ += std::ranges::count_if(lines, seems_valid);
  std::int64_t number = lines_;
  std::set<std::uint64_t> shapes_read;
  std::deque<Metrics> kept;
  for (const std::string_view line : lines | std::views::reverse) {
    if (seems_valid(line)) --number;
    const std::uint64_t shape = shape_of(line);
    if (shapes_read.contains(shape)) {
      has_skipped_ = true;
    } else if (read_line(line, number, kept.emplace_front())) {
      shapes_read.insert(shape);
    }
  }
  for (const Metrics& of_line : kept) metrics.insert(metrics.end(), of_line.begin(), of_line.end());
}

// A worker that dies in the middle of a line leaves the next one to go on from there, as in {"loss": 0.{"accuracy": 1}.
// So the longest ending of a line that is an object is read. Returns whether there was one.
bool MetricsReader::read_line(std::string_view line, std::int64_t number, Metrics& metrics) const {
  constexpr int most_tries = 64;
  if (read_object(line, number, metrics, warn_)) return true;
  std::size_t begin = line.find('{', 1);
  for (int tries = 0; tries < most_tries && begin != std::string_view::npos; ++tries) {
    Metrics of_ending;
    if (read_object(line.substr(begin), number, of_ending, warn_)) {
      read_unfinished(line.substr(0, begin), number, metrics);
      metrics.insert(metrics.end(), of_ending.begin(), of_ending.end());
      return true;
    }
    begin = line.find('{', begin + 1);
  }
  warn_(bad_line_warning);
  return false;
}

// An object at the end of a line that was never finished is a part of that line, and is not read.
void MetricsReader::read_unfinished(std::string_view line, std::int64_t number, Metrics& metrics) const {
  if (!trim(line).empty() && !read_object(line, number, metrics, warn_)) warn_(bad_line_warning);
}

Metrics metrics_in(std::string_view line) {
  Metrics metrics;
  read_object(line, -1, metrics, [](const std::string& /*text*/) {});
  return metrics;
}

}  // namespace muster
