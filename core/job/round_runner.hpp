#pragma once

#include "job/setup_runner.hpp"
#include "job/worker_group.hpp"

namespace muster {

/// One replica's part in one round: first the setup and the health check, if the attempt has just begun, and then the
/// workers.
class RoundRunner {
 public:
  using Stopped = std::function<void(std::optional<Outcome> loss)>;

  enum class Task : std::uint8_t {
    run_stage,
    only_set_up,  // The result is then that of the commands of --setup and --health-check.
  };

  RoundRunner(const RoundContext& context, WorkerGroup::Peers peers, SetupDaemons& daemons,
              std::shared_ptr<const Roster> roster, Task task);

  /// As WorkerGroup's.
  void stop(const StopOrder& order, Stopped stopped);
  void kill();

  [[nodiscard]] bool is_setting_up() const { return setup_ && setup_->is_running(); }
  [[nodiscard]] bool is_stopping() const { return workers_ ? workers_->is_stopping() : setup_->is_stopping(); }
  /// Null until the setup is over.
  [[nodiscard]] WorkerGroup* workers() { return workers_ ? &*workers_ : nullptr; }

 private:
  void prepare(Launch::Kind kind, SetupDaemons& daemons, Task task);
  void set_up(const Outcome& outcome, Task task);
  void start_workers();

  const RoundContext& context_;
  WorkerGroup::Peers peers_;
  std::shared_ptr<const Roster> roster_;
  std::optional<SetupRunner> setup_;
  std::optional<WorkerGroup> workers_;
  bool has_work_ahead_ = false;  // Its setup has yet to end, and the trainers do not wait for that.
  Callback deferred_stop_;
};

}  // namespace muster
