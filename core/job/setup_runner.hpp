#pragma once

#include "job/failure_attribution.hpp"
#include "job/round_context.hpp"
#include "job/setup_daemons.hpp"

namespace muster {

/// Runs this replica's commands of --setup, unless they have succeeded before, or those of --health-check. They run one
/// after the other.
class SetupRunner {
 public:
  /// `done` is called once, from the loop, unless stop() comes first. It may destroy this after a success.
  SetupRunner(const RoundContext& context, std::shared_ptr<const Roster> roster, Launch::Kind kind,
              SetupDaemons& daemons, std::function<void(const Outcome&)> done);

  /// As WorkerGroup's.
  void stop(const StopOrder& order, std::function<void(std::optional<Outcome> loss)> stopped);
  void kill();
  [[nodiscard]] bool is_running() const { return deadline_ != nullptr; }
  [[nodiscard]] bool is_stopping() const { return stopper_.has_value(); }

 private:
  void start_next();
  void exited(Exit exit);
  void time_out();
  void finish(const Outcome& outcome);

  const RoundContext& context_;
  std::shared_ptr<const Roster> roster_;
  Launch::Kind kind_;
  SetupDaemons& daemons_;
  std::function<void(const Outcome&)> done_;
  FailureAttribution attribution_;
  std::vector<Launch> launches_;
  std::vector<std::unique_ptr<Child>> children_;  // Of the launches that have started. Only the last may still run.
  Subscription deadline_;
  Subscription finishing_;
  std::optional<Stopper> stopper_;
};

}  // namespace muster
