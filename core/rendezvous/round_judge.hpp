#pragma once

#include "rendezvous/messages.hpp"

namespace muster {

/// Decides which of a round's results is its outcome. When one rank dies, its peers fail moments later, and their
/// reports may well arrive first. So a failure stands only if nothing better comes in time:
///
///   Healthy --a victim's failure ("connection reset")--> AwaitingCulprit --no culprit comes--> Surveying
///   any of those --another failure--> RollCall, since a replica that was just killed would be the real cause
///   any of those but RollCall --the deciding workers succeed--> WorkDone
///
/// Say that rank 3 runs out of memory. Rank 0 reports a reset connection, so the judge awaits a culprit. Rank 3's
/// report comes, every replica answers the roll call, and the round ends naming rank 3.
class RoundJudge {
 public:
  class Effects {
   public:
    virtual ~Effects() = default;
    /// Returns how many were asked. Each answer is told to present().
    virtual int call_roll() = 0;
    /// Has all the workers looked at. The result is told to surveyed(), within the survey's own deadline.
    virtual void survey() = 0;
    virtual void notice(const std::string& text) = 0;
  };

  explicit RoundJudge(Effects& effects) : effects_(effects) {}

  /// Servers and a driver's services may fall over as the leader's worker ends, and its success excuses that. It does
  /// not excuse a `is_trainer_beside_servers`, unless that has only lost its peers after the work was done.
  void failed(const Outcome& failure, bool is_trainer_beside_servers, Time now);
  /// The leader's workers have succeeded, in a job that they decide.
  void leader_succeeded(Time now);
  void all_succeeded(Time now) { state_ = WorkDone{now}; }
  void present(Time now);
  void surveyed(const JobSnapshot& job) { survey_ = job; }
  /// A member's messages are delayed, and it may have a better cause to tell of.
  void postpone(Time now);

  /// The round's outcome, as soon as it is certain.
  std::optional<Outcome> verdict(Time now);

  [[nodiscard]] bool is_healthy() const { return std::holds_alternative<Healthy>(state_); }
  [[nodiscard]] bool is_work_done() const { return std::holds_alternative<WorkDone>(state_); }

 private:
  struct Healthy {
    Time deadline;  // It never comes.
  };
  struct AwaitingCulprit {
    Time deadline;
    Outcome victim;
  };
  struct Surveying {
    Time deadline;  // The verdict comes no sooner, even if the survey does.
    Outcome victim;
  };
  struct RollCall {
    Time deadline;
    Outcome culprit;
    int unanswered;
  };
  struct WorkDone {
    Time deadline;
  };

  [[nodiscard]] Time& deadline();
  [[nodiscard]] Outcome* victim();
  void ask_for_survey();

  Effects& effects_;
  std::variant<Healthy, AwaitingCulprit, Surveying, RollCall, WorkDone> state_ = Healthy{Time::max()};
  bool has_trainer_failed_ = false;
  bool has_asked_for_survey_ = false;
  std::optional<JobSnapshot> survey_;
};

}  // namespace muster
