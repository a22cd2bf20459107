#pragma once

#include <memory>
#include <set>

#include "base/log.hpp"
#include "launch/launch_messages.hpp"
#include "launch/launcher.hpp"

namespace muster {

/// Decides, for one trainer in one round, what becomes of the launchers that its copies of the command come to as they
/// run. It does no I/O.
///
/// The start-up hook holds a launcher and asks here. One that can only be a side job is let go. Two copies that come to
/// the same launcher fail the job, since each has run the steps before it. Any other launcher is put to the leader's
/// LaunchMatcher. One that got past the hook can only be judged, and refused if it is wrong.
///
/// A copy is known by its rank, which is -1 for the one copy of a command that runs per node.
class LauncherArbiter {
 public:
  using Reply = std::function<void(const LauncherAnswer&)>;

  struct Situation {
    std::shared_ptr<const Roster> roster;
    LauncherCluster cluster;
    std::set<int> copies;
    LauncherPolicy policy = LauncherPolicy::correct;
    bool expects_launcher = false;  // The command is sure to run one.
    std::string per_node_for;       // The program for whose sake it runs per node, unless the user has said so.
    Strings for_rank_0;             // The titles of the launchers that its script runs only there.
    int musters_port = 0;           // On the leader.
  };

  struct Join {
    pid_t pid = 0;
    int size = 0;
    int port = 0;
    bool reads_size = false;  // From WORLD_SIZE.
  };

  class Effects {
   public:
    virtual ~Effects() = default;
    virtual void tell_leader(const message::AskLaunch& launch) = 0;
    virtual void tell_leader(const message::JoinedWorld& joined) = 0;
    /// Fails the job. The reason is the end of a sentence about the copy.
    virtual void refuse(int copy, const std::string& reason) = 0;
    /// The copy serves a world that neither the hook nor the job's port accounts for.
    virtual void has_own_rendezvous(int copy) = 0;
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
  void joining(int copy, const Join& join);

  void found(const ScanFindings& findings);
  void answered(const message::AnswerLaunch& answer);
  void finished(int copy) { copies_.at(copy).has_finished = true; }
  /// Looks again, while it holds a launcher.
  void tick();

  [[nodiscard]] bool are_all_in_world();
  /// What the job's last line should warn of, or "".
  [[nodiscard]] std::string warning() const;

 private:
  struct Copy {
    bool has_finished = false;
    int worlds_joined = 0;
    std::set<pid_t> in_world;  // Its processes that have joined one, and have not been seen to end.
  };

  struct Held {
    int copy = 0;
    LauncherRequest request;
    Reply reply;
    int scans_waited = 0;
  };

  void leave_as_it_is(int copy, const LauncherClaim& claim, const Reply& reply);
  void refuse_if_short_of_ranks(int copy, const Join& join);
  void judge_unhooked(int copy, const LauncherClaim& claim);
  void release_side_jobs();
  bool refuse_if_multiplied();
  void settle(const ScanFindings& findings);
  void release_alone(const Held& held);
  void warn_apart(const LauncherClaim& claim);

  [[nodiscard]] message::AskLaunch question(int copy, const LauncherRequest& request) const;
  [[nodiscard]] bool is_for_one_worker(const Held& held) const;
  [[nodiscard]] bool is_in_world(int copy);
  [[nodiscard]] bool is_side_job(int copy);
  [[nodiscard]] bool forms_jobs_world(const LauncherClaim& claim) const;

  Situation job_;
  Effects& effects_;
  const Log& log_;
  std::map<int, Copy> copies_;
  std::vector<Held> held_;               // Not yet put to the leader.
  std::map<int, Held> asked_;            // By the question's id.
  std::map<std::string, int> first_to_;  // By a launcher's title: the copy that came to it first.
  int last_id_ = 0;
  int awaited_scan_ = 0;  // Its findings must be in before the held launchers are judged.
  int last_scan_ = 0;
  int most_worlds_joined_ = 0;
  bool has_launched_ = false;
  bool has_unreported_world_ = false;  // The workers have used the job's port, though the hook has told of no world.
  std::string warning_;
};

}  // namespace muster
