#pragma once

#include <functional>
#include <memory>
#include <set>

#include "base/time.hpp"
#include "launch/launch_messages.hpp"
#include "topology/outcome.hpp"

namespace muster {

/// The leader's answer to a question that no node can settle: is a launcher that a script has come to meant for the
/// whole job, or for its node alone? It is for the whole job if every node comes to it. Take this script:
///
///     if [ $NODE_RANK = 0 ]; then torchrun prepare.py; fi
///     torchrun train.py
///
/// Node 0 waits at prepare.py, and node 1 at train.py. They cannot meet like that, so node 0 runs its launcher alone.
/// It then comes to train.py, and both get the job's cluster. It is an error for two nodes to run one launcher alone,
/// since each would train a world of its own.
///
/// Launchers with the same arguments meet at once. If only their values differ, as in `--log node-1.txt`, they meet
/// when every node waits and no better partner has come.
///
/// A node that is merely slow changes nothing: the time only ends a wait, with a failure. It serves one round, and does
/// no I/O.
class LaunchMatcher {
 public:
  struct Decisions {
    std::vector<std::pair<Replica, message::AnswerLaunch>> answers;
    Strings notices;
    Strings warnings;
    std::optional<Outcome> failure;
  };

  LaunchMatcher(std::shared_ptr<const Roster> roster, Duration join_timeout);

  void ask(Replica trainer, const message::AskLaunch& launch, Time now);
  void joined_world(int count) { most_worlds_joined_ = std::max(most_worlds_joined_, count); }
  void finished(Replica trainer) { finished_.insert(trainer); }

  /// What follows from all that it has been told since the last call.
  Decisions decide(Time now);

 private:
  struct Waiting {
    Replica trainer;
    message::AskLaunch launch;
    Time since;
    Time next_notice;
  };
  using Verdict = message::AnswerLaunch::Verdict;

  void match_equals();
  bool match_by_outline();
  void refuse_if_mismatched(const Waiting& launcher);
  bool start_together(const std::function<bool(const message::AskLaunch&)>& fits);
  void end_deadlock();
  void judge_unmatched(Time now);
  void answer(std::size_t position, Verdict verdict, int port = 0);
  void run_alone(std::size_t position, const std::string& reason);
  void note_alone(const Waiting& launcher);
  void fail(const Waiting& launcher, int status, const std::string& problem);
  [[nodiscard]] bool all_are_waiting() const;
  [[nodiscard]] std::string name_of(Replica trainer) const;
  [[nodiscard]] std::string first_absent(const Waiting& launcher) const;

  std::shared_ptr<const Roster> roster_;
  Duration join_timeout_;
  std::vector<Waiting> waiting_;  // in the order of their coming
  std::set<Replica> finished_;
  std::set<Replica> awaited_siblings_;
  std::map<std::string, Waiting> ran_alone_;  // by title: the first that did
  std::vector<Waiting> met_unequal_;          // those that have met with a launcher whose arguments were others
  int most_worlds_joined_ = 0;
  int started_together_ = 0;
  Decisions decisions_;
};

}  // namespace muster
