#include "job/progress.hpp"

#include <fstream>
#include <ranges>

#include "diagnose/error_scan.hpp"

namespace muster {

Progress::Progress(std::optional<LinePattern> pattern, fs::path metrics_file)
    : pattern_(std::move(pattern)), metrics_file_(std::move(metrics_file)), metrics_bytes_(metrics_size()) {}

std::uint64_t Progress::metrics_size() const {
  std::error_code absent;
  const std::uint64_t bytes = fs::file_size(metrics_file_, absent);
  return absent ? 0 : bytes;
}

void Progress::read_output(std::string_view output, std::string_view label) {
  constexpr std::size_t longest_kept = 2048;
  if (!pattern_) return;
  const std::size_t whole = output.find_last_of("\r\n") + 1;
  if (whole > 0) {
    // Only the latest step matters, and matching is slow.
    const Strings lines = split(std::exchange(partial_line_, "").append(output.substr(0, whole)), "\r\n");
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
      break;
    }
  }
  if (partial_line_.size() < longest_kept) partial_line_ += output.substr(whole, longest_kept);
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

// The line may hold NaN, and so be no JSON.
void Progress::read_metrics() {
  constexpr std::uint64_t longest_line = 4096;
  constexpr std::string_view key = "\"step\"";
  std::string text(std::min(metrics_bytes_, longest_line), '\0');
  std::ifstream file(metrics_file_, std::ios::binary);
  file.seekg(static_cast<std::streamoff>(metrics_bytes_ - text.size()));
  file.read(text.data(), std::ssize(text));
  text.resize(text.rfind('\n') + 1);
  const std::size_t at = text.rfind(key);
  if (at == std::string::npos) return;
  const Strings words = split(std::string_view(text).substr(at + key.size()), ": \",.}\n");
  if (!words.empty()) reach(words.front());
}

bool Progress::poll(std::uint64_t bytes_written) {
  if (!pattern_ && bytes_written != bytes_written_) has_news_ = true;
  bytes_written_ = bytes_written;
  const std::uint64_t metrics_bytes = metrics_size();
  if (metrics_bytes != metrics_bytes_) {
    metrics_bytes_ = metrics_bytes;
    has_news_ = true;
    if (!has_step_in_output_) read_metrics();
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
