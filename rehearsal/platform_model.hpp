#pragma once

#include <deque>

#include "base/log.hpp"
#include "rehearsal/cluster.hpp"
#include "rehearsal/fault_schedule.hpp"
#include "topology/job_event.hpp"

namespace muster {

/// What a platform with certain habits does to a job's containers, as a state machine without I/O: when it starts them,
/// brings them back and stops them, and which status the job gets.
///
///   running --the platform's rule ends the job--> over --a moment--> stopping --no container is active--> finished
class PlatformModel {
 public:
  /// The place of a container in the cluster.
  using ContainerId = std::size_t;

  /// None of these may call back into the model. What they throw passes through.
  class Effects {
   public:
    virtual ~Effects() = default;
    virtual void start(ContainerId container) = 0;
    /// As a platform signals a container.
    virtual void signal(ContainerId container, int signal) = 0;
    /// As a fault strikes all of a container's processes.
    virtual void signal_all_processes(ContainerId container, int signal) = 0;
    virtual void cut_off(int machine) = 0;
    virtual void reconnect(int machine) = 0;
    virtual void publish_name(int machine) = 0;
  };

  PlatformModel(const Cluster& cluster, const std::vector<Fault>& faults, Effects& effects, const Log& log);

  /// Does what is due. It starts one container at most of those that begin the job, so that the driver can see to
  /// signals and output in between.
  void tick(Time now);
  void exited(ContainerId container, Exit exit, Time now);
  void saw_output(std::string_view lines, Time now);
  /// Only a Muster job can tell that it goes on without a replica. Any other fails if one of its replicas does.
  void job_goes_on_without(JobEvent::Kind kind, const std::string& replica);
  /// The emulator itself has been told to stop.
  void signalled(int signal, Time now);
  void break_down(int status, Time now);

  /// When tick() has something to do.
  [[nodiscard]] Time next_deadline() const;
  [[nodiscard]] bool is_finished() const { return phase_ == Phase::finished; }
  [[nodiscard]] int status() const { return status_.value_or(status_of_faults_.value_or(0)); }
  [[nodiscard]] std::size_t unstarted() const { return unstarted_.size(); }
  [[nodiscard]] const std::vector<Fault>& unmatched_faults() const { return faults_.unmatched(); }

 private:
  enum class Phase : std::uint8_t { running, over, stopping, finished };
  static constexpr Time never = Time::max();

  struct Slot {
    enum class State : std::uint8_t {
      absent,  // For good, or until the line that it waits for.
      down,
      active,
      frozen,
    };

    [[nodiscard]] bool is_up() const { return state == State::active || state == State::frozen; }
    [[nodiscard]] bool is_gone() const { return hit && hit->kind == Fault::Kind::gone; }

    ContainerId id;
    const Container& container;
    State state = State::down;
    Time start_at = never;
    Time kill_at = never;
    Time noticed_at = never;  // When the platform notices that a fault has killed it.
    bool will_thaw = false;
    bool has_died_frozen = false;
    std::optional<Fault> hit;   // By a kill or a preemption.
    bool had_finished = false;  // When it was hit, as the leader has said.
    std::optional<int> status_as_victim;
  };

  void schedule(const Fault& fault);
  void inflict(const Fault& fault);
  void inflict_on(Slot& slot, const Fault& fault);
  void undo(const Fault& fault);
  void start(Slot& slot);
  void terminate(Slot& slot, int signal);
  void kill(const Slot& slot);
  bool bring_back(Slot& slot);
  void judge_exit(Slot& slot, Exit exit);
  void notice_victim(const Slot& slot);
  void count_victim(const Slot& slot);
  void end_job();
  void stop_all(int signal);
  void check_over();
  [[nodiscard]] bool has_failed() const { return status_ || status_of_faults_; }

  Habits habits_;
  Effects& effects_;
  const Log& log_;
  std::vector<Slot> slots_;
  std::deque<ContainerId> unstarted_;
  FaultSchedule faults_;
  Phase phase_ = Phase::running;
  Time stop_at_ = never;
  std::optional<int> status_;
  std::optional<int> status_of_faults_;  // It is kept apart, since the survivors know more than a fault's victim does.
  bool does_without_nodes_ = false;
  Time now_{};
};

}  // namespace muster
