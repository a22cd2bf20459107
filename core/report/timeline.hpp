#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace muster {

enum class JobActivity : std::uint8_t {
  waiting,   // For other replicas.
  starting,  // From a round's start to its first progress.
  training,
  restarting,  // From a failed attempt's last progress, or a hang's end, to the next attempt's first progress.
  hung,        // From the last progress until the hang was ended.
  stalled,     // From the last progress to any other failure that ended the job.
  away,        // Of a replica that was lost.
};

const char* activity_name(JobActivity activity);

struct Span {
  JobActivity activity = JobActivity::waiting;
  double from = 0;
  double to = 0;
};

/// Where a job's time has gone. The page and /metrics both show it. Times are in seconds, and never go back.
///
/// Say that a job saves at step 100, hangs at step 130, and is ended a minute later. The minute is `hung`, the time
/// until the next attempt's first progress is `restarting`, and the 30 steps that follow are training that is done
/// again.
class Timeline {
 public:
  enum class End : std::uint8_t { orderly, failure, hang };

  struct Costs {
    std::map<JobActivity, double> seconds;
    double steps_done_again = 0;
    double seconds_done_again = 0;  // They are among those of training.
    double goodput = 0;             // The share of all the time that went into new steps.
  };

  void start(double now);
  void progress(double now);
  /// Of the round, or of the whole job. Its last progress was `silence` ago.
  void stop(double now, End how, double silence, bool is_of_job);
  void lose_leader(double now);
  /// Only the first metric that is named counts, since another may number its steps differently.
  void reach_step(double now, const std::string& metric, double step);

  [[nodiscard]] std::vector<Span> spans(double now) const;
  [[nodiscard]] Costs costs(double now) const;

 private:
  void change_to(JobActivity next, double time);

  std::vector<Span> spans_;
  JobActivity activity_ = JobActivity::waiting;
  double since_ = 0;
  double started_ = 0;  // The last round.
  bool has_ended_ = false;

  std::string counted_metric_;
  std::optional<double> last_step_;
  double last_step_time_ = 0;
  double highest_step_ = 0;
  double stride_ = 1;         // From one reported step to the next.
  bool may_go_back_ = false;  // An attempt has broken off, and the next has yet to show where it resumes.
  bool is_doing_again_ = false;
  double steps_done_again_ = 0;
  double seconds_done_again_ = 0;
};

}  // namespace muster
