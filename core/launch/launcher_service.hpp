#pragma once

#include "launch/launcher_arbiter.hpp"
#include "launch/launcher_watch.hpp"

namespace muster {

/// Connects a LauncherArbiter to the workers' channel, to /proc and to the clock. Its owner supplies the other effects.
class LauncherService final : LauncherArbiter::Effects {
 public:
  struct Context {
    EventLoop& loop;
    const Log& log;
    LauncherWatch::Signs signs;
    std::function<void(const message::AskLaunch&)> ask_leader;
    std::function<void(const message::JoinedWorld&)> tell_of_world;
    std::function<void(int copy)> dismiss;
    std::function<void(int copy, const std::string& reason)> refuse;
    std::function<bool()> uses_mpi;
  };

  /// `copies` has the number of each copy of the command, by its pid.
  LauncherService(Context context, LauncherArbiter::Situation situation, const std::map<pid_t, int>& copies);

  /// The request must be about launchers.
  void serve(const channel::Request& request, const std::function<void(const Strings&)>& reply);
  LauncherArbiter& arbiter() { return arbiter_; }

 private:
  void tell_leader(const message::AskLaunch& launch) override { context_.ask_leader(launch); }
  void tell_leader(const message::JoinedWorld& joined) override { context_.tell_of_world(joined); }
  void dismiss(int copy) override { context_.dismiss(copy); }
  void refuse(int copy, const std::string& reason) override { context_.refuse(copy, reason); }
  int scan() override { return watch_.scan_now(); }
  int free_port() override;
  bool is_alive(pid_t pid) override;
  bool uses_mpi() override { return context_.uses_mpi(); }

  Context context_;
  std::set<int> copies_;
  LauncherWatch watch_;
  LauncherArbiter arbiter_;
  Subscription ticker_;
};

}  // namespace muster
