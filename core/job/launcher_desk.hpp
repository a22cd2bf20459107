#pragma once

#include <set>

#include "job/channel_server.hpp"
#include "job/job.hpp"
#include "job/launcher_watch.hpp"
#include "job/world_census.hpp"

namespace muster {

/// One trainer's dealings, in one round, with the launchers that its copies of the command come to as they run.
///
/// The start-up hook holds a launcher and asks here. If the copies of the command are workers, each comes to the same
/// launcher, so the desk waits for them all, and keeps only the first. It then asks the leader's LaunchMatcher whether
/// the other nodes have come too. A launcher that got past the hook can only be judged, and refused if it is wrong.
///
/// A copy is known by its rank, which is -1 for the one copy of a command that runs per node.
class LauncherDesk {
 public:
  struct Context {
    const JobSetup& setup;
    const Roster& roster;
    LauncherCluster cluster;
    EventLoop& loop;
    const Log& log;
    std::function<void(const Message&)> tell_leader;
    /// Ends a copy that is not needed. That counts as its success.
    std::function<void(int copy)> dismiss;
    /// Fails the job. The reason is the end of a sentence about the copy.
    std::function<void(int copy, const std::string& reason)> refuse;
    /// Whether the workers have joined the MPI world.
    std::function<bool()> uses_mpi;
  };

  /// `copies` has the pid of each.
  LauncherDesk(Context context, const std::map<int, pid_t>& copies);

  void serve(const channel::Request& request, const ChannelServer::Reply& reply);
  void answered(const message::AnswerLaunch& answer);
  void finished(int copy);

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
    ChannelServer::Reply reply;
    int look = 0;  // The watch's look that must be in before it is judged.
    Clock::time_point since;
  };

  void hold(int copy, const LauncherRequest& request, const ChannelServer::Reply& reply);
  void leave_as_it_is(int copy, const LauncherClaim& claim, const ChannelServer::Reply& reply);
  void joining(int copy, pid_t pid, int size);
  void refuse_if_short_of_ranks(int copy, int size);
  void found(const LauncherWatch::Findings& findings);
  void judge_stray(int copy, const LauncherClaim& claim);
  void tick();
  void release_side_jobs();
  void ask_leader();
  bool refuse_if_unlike(const std::vector<Held>& twins);
  void warn_if_apart();
  void warn_apart(const std::string& evidence);

  [[nodiscard]] message::AskLaunch question(int copy, const LauncherRequest& request) const;
  [[nodiscard]] bool is_expected(const LauncherClaim& claim) const;
  [[nodiscard]] bool is_in_world(int copy);
  [[nodiscard]] bool forms_jobs_world(const LauncherClaim& claim) const;
  [[nodiscard]] const Stage& stage() const { return context_.setup.stages.at(context_.roster.round.stage); }

  Context context_;
  std::map<int, Copy> copies_;
  std::vector<Held> held_;                  // Not yet put to the leader.
  std::map<int, std::vector<Held>> asked_;  // By the question's id. Each copy's launcher, the one to keep first.
  int last_id_ = 0;
  int last_look_ = 0;
  int most_worlds_joined_ = 0;
  bool has_launched_ = false;
  bool has_dismissed_ = false;
  bool has_met_unseen_ = false;  // The workers have used the job's port, though the hook has told of no world.
  WorldCensus census_;
  std::string lasting_warning_;
  bool has_warned_ = false;
  LauncherWatch watch_;
  Subscription ticker_;
};

}  // namespace muster
