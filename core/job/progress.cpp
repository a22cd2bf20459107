#include "job/progress.hpp"

#include <fstream>
#include <ranges>

#include "base/format.hpp"
#include "diagnose/error_scan.hpp"

namespace muster {
namespace {

constexpr std::size_t longest_kept = 2048;  // Of a line.

}  // namespace

Progress::Progress(std::optional<LinePattern> pattern, fs::path metrics_file)
    : pattern_(std::move(pattern)), metrics_file_(std::move(metrics_file)), metrics_bytes_(metrics_size()) {}

std::uint64_t Progress::metrics_size() const {
  std::error_code absent;
  const std::uint64_t bytes = fs::file_size(metrics_file_, absent);
  return absent ? 0 : bytes;
}

void Progress::read_output(std::string_view output, std::string_view label) {
  const std::size_t whole = output.find_last_of("\r\n") + 1;
  if (whole > 0 && (pattern_ || !has_news_)) {
    const std::string text = std::exchange(partial_line_, "").append(output.substr(0, whole));
    if (pattern_) {
      look_for_step(text, label);
    } else {
      look_for_news(text);
    }
  }
  if (whole > 0) {
    has_whole_lines_ = true;
    partial_line_.clear();
  }
  if (partial_line_.size() < longest_kept) partial_line_ += output.substr(whole, longest_kept);
}

// A complaint that comes again and again often has the time in it. Few lines are remembered, since a healthy program
// may count the same batches in each epoch. And a dot is the customary way to say that another step is done.
void Progress::look_for_news(std::string_view text) {
  constexpr std::size_t lines_remembered = 4;
  for (const std::string& line : split(text.substr(0, longest_kept * lines_remembered), "\r\n")) {
    const std::size_t hash = std::hash<std::string>()(without_times(line));
    const bool is_a_dot = line.ends_with(" .") || line == ".";
    if (std::ranges::count(recent_lines_, hash) > 0 && !is_a_dot) continue;
    has_news_ = true;
    recent_lines_.push_back(hash);
    if (recent_lines_.size() > lines_remembered) recent_lines_.pop_front();
  }
}

// Only the latest step matters, and matching is slow.
void Progress::look_for_step(std::string_view text, std::string_view label) {
  const Strings lines = split(text, "\r\n");
  for (std::string_view line : lines | std::views::reverse) {
    if (line.starts_with(label)) line.remove_prefix(label.size());
    auto step = pattern_->find_in(line);
    // A launcher may have put a label of its own before it.
    if (!step && line.starts_with('[')) {
      take_rank_prefixes(line);
      step = pattern_->find_in(line);
    }
    if (!step) continue;
    has_news_ = true;
    has_step_in_output_ = has_step_in_output_ || !step->empty();
    reach(*step);
    return;
  }
}

void Progress::reach(std::string_view step) {
  std::string digits(step);
  std::erase(digits, ',');
  const auto number = parse_integer(digits);
  if (!number || (step_ && step_->number == *number)) return;
  const bool has_gone_back = step_ && *number < step_->number;
  step_ = {*number, Clock::now()};
  if (!first_step_ || has_gone_back) first_step_ = step_;
}

// Only the end of what is new is read, and it is parsed only if it may hold a loss that is not finite.
void Progress::read_metrics(std::uint64_t from) {
  constexpr std::uint64_t longest_line = 4096;
  constexpr std::string_view key = "\"step\"";
  std::string text(std::min(metrics_bytes_, longest_line), '\0');
  std::ifstream file(metrics_file_, std::ios::binary);
  file.seekg(static_cast<std::streamoff>(metrics_bytes_ - text.size()));
  file.read(text.data(), std::ssize(text));
  const std::size_t old_bytes = text.size() - std::min<std::uint64_t>(text.size(), metrics_bytes_ - from);
  text.resize(text.rfind('\n') + 1);
  const std::size_t first_new = old_bytes == 0 ? 0 : text.rfind('\n', old_bytes - 1) + 1;
  const std::string lines = text.substr(first_new);
  const std::string capitals = upper(lines);
  if (loss_.has_suspicion() || contains(capitals, "NAN") || contains(capitals, "INF")) {
    for (const std::string_view line : lines_of(lines)) {
      for (const Metric& metric : metrics_in(line)) loss_.add(metric);
    }
  }

  const std::size_t at = text.rfind(key);
  if (at == std::string::npos || has_step_in_output_) return;
  const Strings words = split(std::string_view(text).substr(at + key.size()), ": \",.}\n");
  if (!words.empty()) reach(words.front());
}

bool Progress::poll(std::uint64_t bytes_written) {
  // A line that grows, as with a dot for each step, is no repetition.
  if (!pattern_ && bytes_written != bytes_written_ && !has_whole_lines_) has_news_ = true;
  has_whole_lines_ = false;
  bytes_written_ = bytes_written;
  const std::uint64_t metrics_bytes = metrics_size();
  if (metrics_bytes != metrics_bytes_) {
    const std::uint64_t before = std::exchange(metrics_bytes_, metrics_bytes);
    has_news_ = true;
    read_metrics(before < metrics_bytes ? before : 0);
  }
  if (has_news_) last_ = Clock::now();
  return std::exchange(has_news_, false);
}

void Progress::describe(WorkerSnapshot& worker) const {
  constexpr double least_steps = 3;
  // Metrics are noticed a tick late, which must not pass for a difference.
  constexpr Duration least_time = 500ms;
  if (last_) worker.since_progress = std::chrono::floor<Duration>(Clock::now() - *last_);
  if (!step_) return;
  worker.has_step = true;
  worker.step = step_->number;
  const double steps = static_cast<double>(step_->number) - static_cast<double>(first_step_->number);
  const std::chrono::duration<double> time = step_->time - first_step_->time;
  if (steps >= least_steps && time >= least_time) worker.pace.seconds_per_step = time.count() / steps;
}

}  // namespace muster
