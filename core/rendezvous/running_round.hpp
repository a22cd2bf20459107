#pragma once

#include "launch/launch_matcher.hpp"
#include "rendezvous/gathers.hpp"
#include "rendezvous/node_judge.hpp"
#include "rendezvous/quorum.hpp"
#include "rendezvous/round_judge.hpp"
#include "rendezvous/silence_watch.hpp"
#include "rendezvous/surveys.hpp"
#include "worlds/world_judge.hpp"

namespace muster {

/// The phase in which a round's workers run. It keeps count of who has finished, and takes each report to the part
/// that judges it: a failure to RoundJudge and then to NodeJudge, progress to SilenceWatch, a launcher to
/// LaunchMatcher, a world to WorldJudge, and a node that has come to Quorum.
class RunningRound final : RoundJudge::Effects {
 public:
  /// Of the context's roster.
  RunningRound(LeaderContext& context, Gathers& gathers);
  RunningRound(const RunningRound&) = delete;
  RunningRound& operator=(const RunningRound&) = delete;
  ~RunningRound() override = default;

  void handle(Seat& seat, const message::Result& result);
  void handle(const Seat& seat, const message::Fenced& fenced);
  void handle(const Seat& seat, const message::Active& active);
  void handle(const Seat& seat, const message::Pong& pong);
  void handle(const Seat& seat, const message::Idle& idle);
  void handle(const Seat& seat, const message::Contribute& contribution);
  void handle(Seat& seat, const message::Readings& readings);
  void handle(const Seat& seat, const message::Alert& alert);
  void handle(Seat& seat, const message::Debugging& debugging);
  void handle(const Seat& seat, const message::Surveyed& answer) { surveys_.answer(seat.replica(), answer); }
  void handle(const Seat& seat, const message::AskLaunch& launch);
  void handle(const Seat& seat, const message::JoinedWorld& joined);
  void handle(const Seat& seat, const message::WorldNews& news);
  /// A member whose link is broken may be dead, or have progress or a failure to tell of. Nothing is judged without it.
  void tick(bool has_broken_link);

  /// Takes the steps that the last event has made possible. Returns how the round ends, as soon as that is certain.
  std::optional<RoundEnd> advance();

  /// Whether the round can do without that replica, since its part is done.
  [[nodiscard]] bool has_done_its_part(const Seat& seat) const;
  [[nodiscard]] bool is_judging_failure() const { return !judge_.is_healthy() && !judge_.is_work_done(); }
  [[nodiscard]] Duration silence() const { return watch_.silence(); }
  /// For a job that is stopped while it is deadlocked, since the deadlock says more than the signal.
  void add_standstill_to(Outcome& stop) const;

 private:
  int call_roll() override;
  void survey() override;
  void notice(const std::string& text) override { context_.broadcast(message::Notice{text}); }

  void finish(Seat& seat, const std::vector<Pace>& paces);
  void close_worlds();
  void check_silence();
  void check_growth();
  void settle_launchers();
  void check_gathers();
  void fail(const Outcome& failure) { end_ = RoundEnd{RoundEnd::Reason::failure, failure}; }
  bool wind_down_bystanders();
  /// Only the head has work in a step, and the others wait.
  [[nodiscard]] bool is_step() const { return context_.policy.is_step(context_.history.round.stage); }
  /// For a step or for somebody at a debugger, which is no hang.
  [[nodiscard]] bool is_waiting_on_purpose() const;
  [[nodiscard]] bool is_this(Round round) const { return round == context_.history.round; }

  LeaderContext& context_;
  Gathers& gathers_;
  RoundJudge judge_{*this};
  NodeJudge nodes_{context_};
  SilenceWatch watch_;
  LaunchMatcher launchers_;
  WorldJudge worlds_;
  Quorum quorum_;
  Surveys surveys_;
  std::size_t finished_ = 0;  // Of the roster's members.
  std::vector<Pace> paces_;   // Of the ranks that have finished.
  std::set<message::Alert::Topic> alerts_;
  std::optional<RoundEnd> end_;
};

}  // namespace muster
