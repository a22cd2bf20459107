#pragma once

#include "base/files.hpp"
#include "pattern/line_pattern.hpp"
#include "topology/snapshot.hpp"

namespace muster {

/// One process's signs of progress: its metrics, and its output or, with --progress, the lines that match.
class Progress {
 public:
  /// What the file holds already is an earlier round's.
  Progress(std::optional<LinePattern> pattern, fs::path metrics_file);

  /// Each line in `output` begins with `label`.
  void read_output(std::string_view output, std::string_view label);
  /// Whether there has been any since the last call. `bytes_written` is how much output there has been in all.
  bool poll(std::uint64_t bytes_written);

  /// Fills in the step, the time since the last progress, and the time that a step takes.
  void describe(WorkerSnapshot& worker) const;

 private:
  struct Step {
    std::int64_t number = 0;
    Clock::time_point time;
  };

  void reach(std::string_view step);
  void read_metrics();
  [[nodiscard]] std::uint64_t metrics_size() const;

  std::optional<LinePattern> pattern_;
  fs::path metrics_file_;
  std::string partial_line_;
  std::uint64_t bytes_written_ = 0;
  std::uint64_t metrics_bytes_ = 0;
  bool has_news_ = false;
  bool has_step_in_output_ = false;
  std::optional<Clock::time_point> last_;
  std::optional<Step> first_step_;
  std::optional<Step> step_;
};

}  // namespace muster
