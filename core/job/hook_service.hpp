#pragma once

#include "launch/launcher_arbiter.hpp"
#include "launch/launcher_watch.hpp"
#include "rendezvous/messages.hpp"
#include "worlds/piped_runs.hpp"
#include "worlds/world_witness.hpp"

namespace muster {

/// Answers the start-up hook for one round. It connects the parts that decide about launchers and worlds to the
/// workers' channel, to /proc and to the clock.
class HookService final : LauncherArbiter::Effects, WorldWitness::Effects {
 public:
  struct Context {
    EventLoop& loop;
    const Log& log;
    fs::path workers_folder;
    LauncherWatch::Signs signs;
    std::function<void(const Message&)> tell_leader;
    std::function<void(int copy, const std::string& reason)> refuse;
    std::function<bool()> uses_mpi;
  };

  /// `copies` has the number of each copy of the command, by its pid.
  HookService(Context context, const LauncherArbiter::Situation& situation, const std::map<pid_t, int>& copies);

  /// The request must be one of the hook's.
  void serve(const channel::Request& request, const std::function<void(const Strings&)>& reply);
  LauncherArbiter& arbiter() { return arbiter_; }
  /// For a copy that has exited with 0.
  std::optional<PipedRuns::Failure> hidden_failure(int copy);
  void exited(int copy, bool has_succeeded);

 private:
  void tell_leader(const message::AskLaunch& launch) override { context_.tell_leader(launch); }
  void tell_leader(const message::JoinedWorld& joined) override { context_.tell_leader(joined); }
  void tell_leader(const message::WorldNews& news) override;
  void refuse(int copy, const std::string& reason) override { context_.refuse(copy, reason); }
  void has_own_rendezvous(int copy) override { witness_.saw_own_rendezvous(copy); }
  int scan() override { return watch_.scan_now(); }
  int free_port() override;
  bool is_alive(pid_t pid) override;
  bool uses_mpi() override { return context_.uses_mpi(); }

  void saw(int copy, const HookReport& report);
  [[nodiscard]] std::optional<int> kept_status(pid_t pid) const;

  Context context_;
  std::map<int, pid_t> pids_;  // By copy.
  bool is_independent_;
  LauncherWatch watch_;
  LauncherArbiter arbiter_;
  WorldWitness witness_;
  PipedRuns piped_runs_;
  Subscription ticker_;
};

}  // namespace muster
