#pragma once

#include <deque>

#include "job/progress.hpp"
#include "job/round_context.hpp"
#include "watch/gauges.hpp"
#include "watch/look.hpp"

namespace muster {

/// Follows one replica's processes through one round, and describes its workers when asked. It only ever reads.
class WorkerObserver {
 public:
  WorkerObserver(const RoundContext& context, const Roster& roster);
  WorkerObserver(const WorkerObserver&) = delete;
  WorkerObserver& operator=(const WorkerObserver&) = delete;
  ~WorkerObserver();

  /// `launch` and `child` must last for as long as this is used.
  void add(const Launch& launch, Child& child, Progress progress);
  void all_workers_started();
  void exited(const Launch& launch, Exit exit);

  /// Nothing unless a process has shown progress since the last call.
  std::optional<message::Active> poll_progress();
  /// That of any process's loss: see LossWatch.
  [[nodiscard]] std::string divergence() const;
  [[nodiscard]] Gauges::Reading usage() const { return gauges_ ? gauges_->latest() : Gauges::Reading{}; }
  /// Without a new look.
  [[nodiscard]] std::vector<WorkerSnapshot> workers_as_last_seen() const;
  /// Calls back within time_to_look(depth), unless this is destroyed first.
  void look(Depth depth, std::function<void(const ReplicaSnapshot&)> done);
  /// Over the whole round.
  [[nodiscard]] std::vector<Pace> paces() const;

 private:
  struct Observed {
    const Launch& launch;
    Child& child;
    Progress progress;
    std::optional<Exit> exit;
  };
  struct Mailbox;
  using Histories = std::map<int, Sampler::History>;

  void read_output(Observed& process, std::string_view output);
  void choose_shown();
  void start_look(Depth depth, std::function<void(Look)> done);
  void look_before_launcher_acts();
  [[nodiscard]] ReplicaSnapshot snapshot_of(const Look& look, Depth depth) const;
  [[nodiscard]] std::vector<Sighting> sightings_of(std::size_t copy, const Look& look, const Histories& known,
                                                   Depth depth) const;
  void add_errors(const Observed& process, std::vector<Sighting>& sightings) const;
  [[nodiscard]] Histories histories() const { return sampler_ ? sampler_->histories() : Histories{}; }
  [[nodiscard]] WatchSettings settings() const;

  const RoundContext& context_;
  const Roster& roster_;
  std::deque<Observed> processes_;
  std::vector<Observed*> workers_;  // In the order of WatchSettings::copies.
  bool may_have_launcher_ = false;
  bool has_progress_ = false;  // That poll_progress() has not told of yet.
  std::optional<Sampler> sampler_;
  std::optional<Gauges> gauges_;
  std::shared_ptr<Mailbox> mailbox_;
  std::map<int, Subscription> look_deadlines_;
  int last_look_ = 0;
  std::optional<Clock::time_point> early_look_time_;
  Look early_look_;
  Subscription choosing_shown_;
};

}  // namespace muster
