#pragma once

#include "base/log.hpp"
#include "rendezvous/admission.hpp"
#include "rendezvous/gathers.hpp"
#include "rendezvous/launch_matcher.hpp"
#include "rendezvous/quorum.hpp"
#include "rendezvous/surveys.hpp"
#include "topology/job_event.hpp"
#include "topology/notices.hpp"

namespace muster {

/// The leader's side of the protocol, as a state machine without I/O. It alone decides how a job goes on or ends.
///
///   gathering --enough are idle--> running --stage done, restart, lost replica, growth--> gathering
///                                  running --outcome--> ending --all done--> releasing --all gone--> over
///
/// The leader's own replica takes part through a link like any other's.
class Coordinator {
 public:
  /// None of these may call back into the coordinator.
  class Links {
   public:
    virtual ~Links() = default;
    /// One call for all who get the message, so that it is encoded once. A roster grows with the job.
    virtual void send(const std::vector<LinkId>& links, const Message& message) = 0;
    virtual void close(LinkId link) = 0;
    /// Whether its connection has broken, and its replica may yet dial again. Its messages are only delayed then.
    virtual bool is_broken(LinkId /*link*/) { return false; }
    virtual void record(const JobEvent& /*event*/) {}
    /// How far real time is ahead of tick()'s, which leaves suspensions out.
    virtual Duration time_left_out() { return 0s; }
    /// See Participant::Host.
    virtual std::optional<Outcome> own_suspension() { return std::nullopt; }
  };

  Coordinator(Links& links, const Terms& terms, const Policy& policy, const Log& log);

  void received(LinkId link, const Message& message);
  /// A connection that has been made again is a sign of life, as a message is.
  void heard_from(LinkId link);
  void closed(LinkId link, const std::string& reason, Parting parting);
  /// The transport can take no further connection.
  void cannot_admit(const std::string& reason);
  void tick(Time now);

 private:
  enum class Phase : std::uint8_t { gathering, running, ending, releasing, over };

  /// What is known of the running round's progress and failure. It is in coordinator_watch.cpp.
  struct Watch {
    Time last_progress{};
    Duration longest_gap{};
    std::optional<Time> last_recorded;
    bool has_warned = false;
    bool has_trainer_failed = false;
    bool is_judging_hang = false;
    bool is_looking_behind_victim = false;
    std::optional<JobSnapshot> behind_victim;
    std::vector<Pace> paces;  // Of the ranks that have finished.
  };

  /// A member that has gone after its workers had succeeded.
  struct Departure {
    Seat seat;
    Outcome cause;
  };

  void check_phase();
  void check_gathering();
  void note_progress(const Seat& seat, const message::Active& active);
  void check_silence();
  void survey(Depth depth, std::function<void(const JobSnapshot&)> answered);
  void look_behind_victim();
  void settle_verdict();
  void name_straggler();
  void record(JobEvent event);

  // These are in coordinator_seats.cpp.
  void admit(LinkId link, const message::Hello& hello);
  void challenge_holder(Seat& holder, LinkId link, const message::Hello& hello);
  void seat_replica(LinkId link, const message::Hello& hello);
  void learn_from(const message::Hello& hello);
  void refuse(LinkId link, const Refusal& refusal);
  /// `instead` is the outcome to give if the loss is not that replica's own fault.
  void lose(Replica replica, const std::string& reason, Parting parting,
            const std::optional<Outcome>& instead = std::nullopt);
  /// For one that has been lost, or is leaving.
  void do_without(const Seat& seat, const Outcome& cause);
  const Seat& seat_in_round(Replica member);
  [[nodiscard]] std::optional<Outcome> own_isolation();
  void check_seats();
  [[nodiscard]] bool has_broken_link();

  // These are in coordinator_attempts.cpp.
  void start_if_ready();
  /// Whether a worker of an earlier round may still be there, and so may still write.
  [[nodiscard]] bool may_have_earlier_workers() { return now_ < end_of_stale_workers() || seating_.has_workers(); }
  /// Of those whose replicas are out of reach.
  [[nodiscard]] Time end_of_stale_workers();
  [[nodiscard]] bool awaits_evaluators();
  /// On those nodes, or else on all.
  void start(std::optional<NodeSet> nodes);
  Roster make_round(const std::optional<NodeSet>& nodes);
  std::vector<LinkId> assign_duties();
  void brief_reserves();
  bool drop_if_unfit(Seat& seat, const Outcome& failure);
  void grow_if_due();
  void check_time_limit();
  void conclude(Outcome outcome);
  /// Returns whether any of them is still at work.
  bool wind_down_bystanders();
  void end_last_stage();
  [[nodiscard]] bool may_restart(const Outcome& failure);
  [[nodiscard]] std::string rule_against_restart(const Outcome& failure) const;
  void restart(const Outcome& failure);
  void end_attempt(const Outcome& loss);
  [[nodiscard]] bool can_go_on();
  [[nodiscard]] bool allows_attempt(int attempt) const;
  [[nodiscard]] Outcome out_of_attempts(Outcome loss) const;
  [[nodiscard]] Round next_attempt() const;
  void gather_again(const Outcome& cause, Round next);
  /// While gathering: whether that is for a further stage of the attempt, which keeps its members.
  [[nodiscard]] bool continues_attempt() const { return roster_ && roster_->round.attempt == round_.attempt; }

  void handle(Seat& seat, const message::Idle& idle);
  void handle(Seat& seat, const message::Result& result);
  void handle(Seat& seat, const message::Leaving& leaving);
  void handle(Seat& seat, const message::Contribute& contribution);
  void handle(Seat& seat, const message::AskLaunch& launch);
  void handle(Seat& seat, const message::JoinedWorld& joined);
  void handle(Seat& seat, const message::Active& active);
  void handle(Seat& seat, const message::Surveyed& answer);
  void handle(Seat& seat, const message::AskStatus& ask);
  void handle(Seat& seat, const message::Unfit& unfit);
  void handle(Seat& seat, const message::Imports& imports);
  void handle(Seat& seat, const message::Fenced& fenced);
  void handle(Seat& seat, const message::Done& done);
  void handle(Seat& seat, const message::Ping& ping);
  void handle(Seat& seat, const message::Pong& pong);
  void handle(Seat& seat, const message::MetricBatch& batch);
  void handle(Seat& seat, const message::MetricReceipt& receipt);
  void handle(Seat& /*seat*/, const auto& /*not_for_the_leader*/) {}

  void finish(Seat& seat);
  void settle_launchers();
  void weigh_failure(const Seat& seat, const Outcome& outcome);
  void suspect(const Outcome& outcome);
  void call_the_roll();
  void end(const Outcome& outcome);
  void release();
  void advance();
  void send(const std::vector<LinkId>& links, const Message& message);
  void broadcast(const Message& message);
  void warn(const std::string& text);
  [[nodiscard]] Time uptime() const { return now_ + links_.time_left_out(); }
  [[nodiscard]] bool is_work_done() const { return verdict_ && !verdict_->failed(); }
  [[nodiscard]] bool in_round(Round round) const { return phase_ == Phase::running && round == round_; }

  Links& links_;
  Policy policy_;
  const Log& log_;
  Seating seating_;
  Quorum quorum_;
  Gathers gathers_;
  std::optional<LaunchMatcher> launchers_;  // of the last round that started
  Surveys surveys_;
  Watch watch_;
  Phase phase_ = Phase::gathering;
  Round round_;  // the one that runs, or that is being gathered for
  int restarts_ = 0;
  int first_unused_attempt_ = 0;  // by what the replicas have seen under other leaders
  std::optional<NodeSet> nodes_;  // of the roster, if the job is elastic
  std::map<Replica, Departure> departed_;
  std::optional<message::Imports> imports_;
  std::shared_ptr<const Roster> roster_;  // null until the first start
  int unfinished_ = 0;                    // the replicas that the round, or the job's end, still waits for
  std::optional<Outcome> verdict_;  // while running: how the round ends at deadline_, unless something better comes
  std::optional<message::Result> evaluators_failure_;  // It is the job's, once the trainers have succeeded.
  std::optional<Outcome> late_loss_;                   // It has shown only after the job's success.
  Outcome outcome_;                                    // once ending
  bool is_hurried_ = false;  // A replica has been signalled, so the end waits for no slow reader.
  bool has_told_of_shortage_ = false;
  int refusals_told_ = 0;

  std::uint64_t roll_call_ = std::uint64_t{1} << 63U;  // a ping's token, clear of the link ids that rivals use
  int unanswered_ = 0;                                 // of the roll call

  Time now_{};
  Time deadline_;          // of the phase
  Duration join_timeout_;  // the shortest of the replicas' own, for messages
  Time earliest_start_{};
  Time ended_at_{};
  Time old_followers_end_{};         // of an earlier leader's round
  std::optional<Time> end_of_time_;  // by --time-limit, in uptime
  Time next_notice_;
  Time next_ping_{};
};

}  // namespace muster
