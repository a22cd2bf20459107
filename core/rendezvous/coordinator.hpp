#pragma once

#include "rendezvous/gathering.hpp"
#include "rendezvous/membership.hpp"
#include "rendezvous/preflight.hpp"
#include "rendezvous/prompt_router.hpp"
#include "rendezvous/reserves.hpp"
#include "rendezvous/running_round.hpp"
#include "rendezvous/shutdown.hpp"

namespace muster {

/// The leader's side of the protocol, as a state machine without I/O. It hands each event to the part that it concerns,
/// and moves the job from phase to phase as next_step() says.
///
///   Gathering --enough are idle--> RunningRound --NextStage, Restart, Resize--> Gathering
///                                  RunningRound --End--> Shutdown
///
/// A Preflight holds the job in Gathering. The leader's own replica takes part through a link like any other's.
class Coordinator final : Membership::Listener {
 public:
  Coordinator(Links& links, const Terms& terms, const Policy& policy, const Log& log);
  Coordinator(const Coordinator&) = delete;
  Coordinator& operator=(const Coordinator&) = delete;
  ~Coordinator() override = default;

  void received(LinkId link, const Message& message);
  /// A connection that has been made again is a sign of life, as a message is.
  void heard_from(LinkId link);
  void closed(LinkId link, const std::string& reason, Parting parting);
  /// The transport can take no further connection.
  void cannot_admit(const std::string& reason);
  void tick(Time now);

 private:
  void joined(const Seat& seat) override;
  void lost(const Seat& seat, const Outcome& cause) override;
  void refused(const Outcome& cause) override;

  // The messages that matter in more than one phase. The phase itself gets every message too.
  void handle(Seat& seat, const message::Idle& idle);
  void handle(Seat& seat, const message::Leaving& leaving);
  void handle(Seat& seat, const message::PeerGone& /*gone*/) { tell_of_gone_workers(seat); }
  void handle(Seat& seat, const message::Unfit& unfit);
  void handle(Seat& seat, const message::Contribute& contribution);
  void handle(Seat& seat, const message::AskStatus& ask);
  void handle(Seat& seat, const message::Surveyed& answer) { status_surveys_.answer(seat.replica(), answer); }
  void handle(Seat& seat, const message::Imports& imports);
  void handle(Seat& seat, const message::Probed& answer) { preflight_.handle(seat, answer); }
  void handle(Seat& seat, const message::ToPrompt& request) { prompts_.handle(seat, request); }
  void handle(Seat& seat, const message::FromPrompt& answer) { prompts_.handle(seat, answer); }
  void handle(Seat& seat, const message::Ping& ping) {
    context_.send({seat.link}, message::Pong{ping.token, ping.sent});
  }
  void handle(Seat& seat, const message::Pong& pong) { membership_.answered(seat, pong); }
  void handle(Seat& seat, const message::MetricBatch& batch);
  void handle(Seat& seat, const message::MetricReceipt& receipt);
  void handle(Seat& /*seat*/, const auto& /*not_for_the_coordinator*/) {}

  void advance();
  void tell_of_gone_workers(const Seat& seat);
  void release_lingering_leader();
  void advance_preflight();
  void start_if_ready();
  void start(Roster roster);
  /// For a replica that has been lost, or is leaving.
  void do_without(const Seat& seat, const Outcome& cause);
  void go_on_without(JobEvent::Kind kind, const std::string& replica, const std::string& warning);
  void conclude(const RoundEnd& end);
  void gather(const RoundEnd& end, Round next, Duration delay = 0s);
  void end_job(Outcome outcome);
  void check_time_limit();

  [[nodiscard]] Gathering* gathering() { return std::get_if<Gathering>(&phase_); }
  [[nodiscard]] RunningRound* running() { return std::get_if<RunningRound>(&phase_); }
  [[nodiscard]] Shutdown* shutdown() { return std::get_if<Shutdown>(&phase_); }
  [[nodiscard]] bool is_over() { return shutdown() != nullptr && shutdown()->is_over(); }
  [[nodiscard]] bool has_quorum() const { return can_go_on(context_.seating, context_.policy); }
  [[nodiscard]] Time uptime() const { return context_.now + context_.links.time_left_out(); }

  LeaderContext context_;
  Membership membership_{context_, *this};
  Reserves reserves_{context_};
  Preflight preflight_{context_};
  PromptRouter prompts_{context_};
  Surveys status_surveys_{context_};
  Gathers gathers_;  // They outlast the round, since MPI_Finalize needs one while the workers are being stopped.
  std::variant<Gathering, RunningRound, Shutdown> phase_;
  Time began_{};  // In uptime, for --time-limit. It is negative if a replica is older than the leader.
  bool has_told_of_shortage_ = false;
  bool is_leader_lingering_ = false;  // It is leaving, and has not been released.
};

}  // namespace muster
