#pragma once

#include "job/job.hpp"
#include "stop/stopper.hpp"

namespace muster {

/// A command of --setup has this variable, by which a daemon is known that detaches itself only later.
constexpr const char* setup_variable = "MUSTER_IN_SETUP";

/// What the commands of --setup leave running, such as a mount's daemon or an uploader. Once the setup has succeeded it
/// is not run again, so these live through every round, until the job ends.
class SetupDaemons {
 public:
  SetupDaemons(const JobSetup& setup, Supervisor& supervisor, const Log& log)
      : setup_(setup), supervisor_(supervisor), log_(log) {}

  [[nodiscard]] bool is_set_up() const { return is_set_up_; }
  /// Call it when the `commands` have succeeded. Everything outside `other_sessions` is the setup's.
  void adopt(std::vector<std::unique_ptr<Child>> commands, const std::set<pid_t>& other_sessions);
  [[nodiscard]] std::set<pid_t> sessions();

  /// Lets them finish what they are doing, and ends them. No round may be running.
  void stop(const Outcome& outcome, Duration grace, const Callback& stopped);
  /// For a signal or the time limit, whether it comes before that or meanwhile.
  void hurry(const Outcome& signal);
  /// Set if that has cut their work short. Its summary ends a sentence about the replica.
  [[nodiscard]] const std::optional<Outcome>& loss() const { return loss_; }

 private:
  const JobSetup& setup_;
  Supervisor& supervisor_;
  const Log& log_;
  bool is_set_up_ = false;
  std::set<pid_t> sessions_;
  std::set<pid_t> others_;                        // The supervisor's children that are known not to be the setup's.
  std::vector<std::unique_ptr<Child>> commands_;  // The daemons still write to their pipes.
  std::optional<Outcome> signal_;
  std::optional<Outcome> loss_;
  std::optional<Stopper> stopper_;
};

}  // namespace muster
