#pragma once

#include <memory>
#include <set>

#include "base/log.hpp"
#include "launch/launch_messages.hpp"
#include "launch/launcher.hpp"
#include "launch/world_census.hpp"

namespace muster {

/// Decides, for one trainer in one round, what becomes of the launchers that its copies of the command come to as they
/// run. It does no I/O.
///
/// The start-up hook holds a launcher and asks here. If the copies of the command are workers, each comes to the same
/// launcher, so the arbiter waits for them all, and keeps only the first. It then asks the leader's LaunchMatcher
/// whether the other nodes have come too. A launcher that got past the hook can only be judged, and refused if it is
/// wrong.
///
/// A copy is known by its rank, which is -1 for the one copy of a command that runs per node.
class LauncherArbiter {
 public:
  using Reply = std::function<void(const LauncherAnswer&)>;

  struct Situation {
    std::shared_ptr<const Roster> roster;
    LauncherCluster cluster;
    std::set<int> copies;
    std::optional<Launcher> launcher;  // One that the command is sure to run.
    std::optional<bool> per_node;      // What the user has said.
    bool corrects_launchers = true;
    int musters_port = 0;  // On the leader.
  };

  class Effects {
   public:
    virtual ~Effects() = default;
    virtual void tell_leader(const message::AskLaunch& launch) = 0;
    virtual void tell_leader(const message::JoinedWorld& joined) = 0;
    /// Ends a copy that is not needed. That counts as its success.
    virtual void dismiss(int copy) = 0;
    /// Fails the job. The reason is the end of a sentence about the copy.
    virtual void refuse(int copy, const std::string& reason) = 0;
    /// Has the copies' processes looked at soon. Returns the number that those findings will have.
    virtual int scan() = 0;
    virtual int free_port() = 0;
    virtual bool is_alive(pid_t pid) = 0;
    /// Whether the workers have joined the MPI world.
    virtual bool uses_mpi() = 0;
  };

  LauncherArbiter(Situation situation, Effects& effects, const Log& log);

  // From the start-up hook.
  void hold(int copy, const LauncherRequest& request, Reply reply);
  void joining(int copy, pid_t pid, int size);
  void joined(int copy, int rank, int size);

  void found(const ScanFindings& findings);
  void answered(const message::AnswerLaunch& answer);
  void finished(int copy);
  void tick(Time now);

  [[nodiscard]] bool are_all_in_world();
  /// That the nodes have trained apart, or "".
  [[nodiscard]] std::string warning() const;

 private:
  struct Copy {
    bool has_finished = false;
    int worlds_joined = 0;
    std::set<pid_t> in_world;        // Its processes that have joined one, and have not been seen to end.
    std::set<std::string> launched;  // The titles of those that it has run for the whole job.
  };

  struct Held {
    int copy = 0;
    LauncherRequest request;
    Reply reply;
    int scan = 0;  // The one whose findings must be in before it is judged.
    Time since;
  };

  void refuse_if_short_of_ranks(int copy, int size);
  void judge_unhooked(int copy, const LauncherClaim& claim);
  void release_side_jobs();
  void ask_leader();
  bool refuse_if_unlike(const std::vector<Held>& group);
  void warn_if_apart();
  void warn_apart(const std::string& evidence);

  [[nodiscard]] message::AskLaunch question(int copy, const LauncherRequest& request) const;
  [[nodiscard]] bool is_expected(const LauncherClaim& claim) const;
  [[nodiscard]] bool is_in_world(int copy);
  [[nodiscard]] bool is_side_job(int copy);
  [[nodiscard]] bool forms_jobs_world(const LauncherClaim& claim) const;

  Situation job_;
  Effects& effects_;
  const Log& log_;
  std::map<int, Copy> copies_;
  std::vector<Held> held_;                  // Not yet put to the leader.
  std::map<int, std::vector<Held>> asked_;  // By the question's id. Each copy's launcher, the one to keep first.
  int last_id_ = 0;
  int last_scan_ = 0;
  int most_worlds_joined_ = 0;
  bool has_launched_ = false;
  bool has_dismissed_ = false;
  bool has_unreported_world_ = false;  // The workers have used the job's port, though the hook has told of no world.
  WorldCensus census_;
  std::string lasting_warning_;
  bool has_warned_ = false;
  Time now_{};
};

}  // namespace muster
