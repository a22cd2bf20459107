#pragma once

#include <list>

#include "job/round_context.hpp"

namespace muster {

/// A replica's side of --preflight. It starts a process for each part that the leader gives it in a probe, and passes
/// on what that says.
class Prober {
 public:
  using TellLeader = std::function<void(const Message&)>;

  /// Its tasks are among the members of that roster.
  Prober(const RoundContext& context, std::shared_ptr<const Roster> roster, TellLeader tell_leader);
  Prober(const Prober&) = delete;
  Prober& operator=(const Prober&) = delete;
  ~Prober();

  void run(const preflight::Task& task);
  void stop(std::uint64_t probe);
  /// A spare's health check may end while they run, and they are not among what it has left behind.
  [[nodiscard]] std::set<pid_t> sessions() const;

 private:
  class Process;

  const RoundContext& context_;
  std::shared_ptr<const Roster> roster_;
  TellLeader tell_leader_;
  std::list<Process> processes_;
};

}  // namespace muster
