#pragma once

#include <deque>

#include "base/files.hpp"
#include "pattern/line_pattern.hpp"
#include "report/loss_watch.hpp"
#include "topology/snapshot.hpp"

namespace muster {

/// One process's signs of progress: its metrics, its collectives, and the lines of its output that do not merely repeat
/// or, with --progress, that match.
class Progress {
 public:
  /// What the file holds already is an earlier round's.
  Progress(std::optional<LinePattern> pattern, fs::path metrics_file);

  /// Each line in `output` begins with `label`.
  void read_output(std::string_view output, std::string_view label);
  void note_collective() { has_news_ = true; }
  /// Whether there has been any since the last call. `bytes_written` is how much output there has been in all.
  bool poll(std::uint64_t bytes_written);

  /// Fills in the step, the time since the last progress, and the time that a step takes.
  void describe(WorkerSnapshot& worker) const;
  [[nodiscard]] const LossWatch& loss() const { return loss_; }

 private:
  struct Step {
    std::int64_t number = 0;
    Clock::time_point time;
  };

  void reach(std::string_view step);
  void look_for_news(std::string_view text);
  void look_for_step(std::string_view text, std::string_view label);
  void read_metrics(std::uint64_t from);
  [[nodiscard]] std::uint64_t metrics_size() const;

  std::optional<LinePattern> pattern_;
  fs::path metrics_file_;
  std::string partial_line_;
  std::uint64_t bytes_written_ = 0;
  std::uint64_t metrics_bytes_ = 0;
  std::deque<std::size_t> recent_lines_;  // A hash of each of the last few that differed.
  LossWatch loss_;
  bool has_news_ = false;
  bool has_whole_lines_ = false;  // Since the last poll.
  bool has_step_in_output_ = false;
  std::optional<Clock::time_point> last_;
  std::optional<Step> first_step_;
  std::optional<Step> step_;
};

}  // namespace muster
