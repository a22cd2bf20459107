#pragma once

#include "base/log.hpp"
#include "rendezvous/messages.hpp"
#include "topology/stop_reason.hpp"

namespace muster {

/// The side of the protocol that every replica runs, the leader's too, as a state machine without I/O.
class Participant {
 public:
  /// The way to the leader. The transport keeps dialling while there is none.
  class Link {
   public:
    virtual ~Link() = default;
    virtual void send(const Message& message) = 0;
    virtual void redial() = 0;
    /// Whether the leader's machine has stopped acknowledging what is sent to it. A frozen process's still does.
    virtual bool is_unacknowledged() { return false; }
  };

  /// The replica's work. Its functions may call result() and contribute() at once, and the rest only later.
  class Host {
   public:
    virtual ~Host() = default;
    virtual std::vector<int> reserve_ports(int count) = 0;
    virtual void start(std::shared_ptr<const Roster> roster) = 0;
    /// Runs only the commands of --setup, then calls set_up().
    virtual void set_up_as_reserve(std::shared_ptr<const Roster> roster) = 0;
    virtual void examine(const std::shared_ptr<const Roster>& /*roster*/) {}
    /// Runs its part in a probe, and tells the leader Probed.
    virtual void run_probe(const preflight::Task& /*task*/) {}
    virtual void stop_probe(std::uint64_t /*probe*/) {}
    virtual void leader_has_gone() {}
    virtual void learn(const message::Imports& /*imports*/) {}
    virtual void received(const message::MetricBatch& /*batch*/) {}
    virtual void received(const message::MetricReceipt& /*receipt*/) {}
    virtual void received(const message::ToPrompt& /*request*/) {}
    virtual void received(const message::FromPrompt& /*answer*/) {}
    virtual void gathered(const std::string& key, const Strings& parts) = 0;
    virtual void answered(const message::AnswerLaunch& answer) = 0;
    /// Looks at the workers, then tells the leader Surveyed.
    virtual void survey(const message::Survey& survey) = 0;
    virtual void answered(const message::AnswerStatus& answer) = 0;
    /// If this process has just been suspended for so long that the others must have given up on it: that, as the
    /// outcome to give in place of their loss.
    virtual std::optional<Outcome> own_suspension() { return std::nullopt; }
    /// This replica has a seat again, so an earlier suspension explains nothing from now on.
    virtual void forget_suspension() {}
    /// The real time since this replica began. Unlike tick()'s, it takes suspensions in.
    virtual Time uptime() = 0;
    /// The workers must die at that uptime, even if this process is frozen then. Without one they may live on.
    virtual void hold_lease(std::optional<Time> end) = 0;
    /// Whether they have been killed for that. A renewal may have come a moment too late.
    virtual bool has_lease_expired() = 0;
    /// Stops the workers, then calls stopped(). It is called again if the reason is overruled meanwhile.
    virtual void stop(const StopOrder& order) = 0;
    /// A collective that the stopping workers are in can no longer complete.
    virtual void peer_has_gone() {}
    /// The time limit has come after the job's end. It is called again and again.
    virtual void run_out_of_time(const Outcome& /*cause*/) {}
    /// Reports the job's outcome and flushes, then calls reported(). A loss after a success is reported too.
    virtual void report(const Outcome& outcome) = 0;
    virtual void exit(const Outcome& outcome) = 0;
    virtual void notice(Log::Level level, const std::string& text) = 0;
  };

  Participant(Link& link, Host& host, message::Hello hello, const Policy& policy, std::string leader_name,
              const Log& log);

  // From the transport.
  void connected(const std::string& own_address, const std::string& leader_address);
  void unreachable(const std::string& reason) { last_obstacle_ = reason; }
  void disconnected(const std::string& reason, Parting parting, bool may_be_cut_off = false);
  void received(const Message& message);
  /// A connection that has been made again is a sign of life, as a message is.
  void heard_from_leader() { heard_ = now_; }
  void tick(Time now);
  Time uptime() { return host_.uptime(); }
  std::optional<Outcome> own_suspension() { return host_.own_suspension(); }
  /// Ends this replica alone, for a reason that it cannot tell the others.
  void give_up(const Outcome& outcome);

  // From the host.
  void result(const Outcome& outcome, std::vector<Pace> paces = {});
  void contribute(const std::string& key, std::vector<int> parties, std::string bytes);
  /// For what needs nothing of this state machine. Returns false if there is no leader to tell.
  bool tell(const Message& message);
  void active(message::Active sign = {});
  void signalled(const Outcome& outcome);
  void set_up(const Outcome& outcome);
  void stopped();
  /// `loss` is what this replica has lost, or else a success.
  void reported(const Outcome& loss);
  /// Whether the leader says the same, in a log that this replica shares.
  [[nodiscard]] bool leaves_it_to_leader(const Outcome& outcome) const {
    return is_echo() && outcome == leaders_outcome_;
  }

 private:
  enum class Work : std::uint8_t { none, running, stopping };
  enum class Report : std::uint8_t { none, flushing, flushed, exited };

  void handle(const message::Welcome& welcome);
  void handle(const message::Refused& refused);
  void handle(const message::Notice& notice);
  void handle(const message::Start& start);
  void handle(const message::Reserve& reserve);
  void handle(const message::Examine& examine) { host_.examine(examine.roster); }
  void handle(const message::RunProbe& run) { host_.run_probe(run.task); }
  void handle(const message::StopProbe& stop) { host_.stop_probe(stop.probe); }
  void handle(const message::Imports& imports) { host_.learn(imports); }
  void handle(const message::Gathered& gathered);
  void handle(const message::AnswerLaunch& answer);
  void handle(const message::Survey& survey) { host_.survey(survey); }
  void handle(const message::AnswerStatus& answer) { host_.answered(answer); }
  void handle(const message::Stop& stop);
  void handle(const message::PeerGone& /*gone*/) { host_.peer_has_gone(); }
  void handle(const message::End& end);
  void handle(const message::Release& release);
  void handle(const message::Ping& ping) { send(message::Pong{ping.token, ping.sent}); }
  void handle(const message::Pong& pong);
  void handle(const message::Dropped& dropped);
  void handle(const message::LeftOut& /*left_out*/) { hello_.is_unfit = true; }
  void handle(const message::MetricBatch& batch) { host_.received(batch); }
  void handle(const message::MetricReceipt& receipt) { host_.received(receipt); }
  void handle(const message::ToPrompt& request) { host_.received(request); }
  void handle(const message::FromPrompt& answer) { host_.received(answer); }
  void handle(const auto& /*nothing_to_do*/) {}

  void send(const Message& message);
  /// Returns false if this replica is in no state to work.
  bool take_up(const Roster& roster);
  void wait_for_leader();
  void check_time_limit();
  [[nodiscard]] bool is_time_up();
  [[nodiscard]] Duration between_signs_of_activity() const;
  void send_heartbeat();
  [[nodiscard]] Outcome loss_of_leader(const std::string& reason, bool may_be_cut_off) const;
  [[nodiscard]] Outcome loss_of_lease();
  void await_another_leader(const Outcome& lost, Duration patience);
  [[nodiscard]] bool is_lease_over();
  void set_lease(std::optional<Time> end);
  void fence(const Outcome& cause);
  void stop_work(const Outcome& cause);
  void stop_work(const StopOrder& order);
  void turn_into_failure(const Outcome& loss);
  void advance();
  [[nodiscard]] bool is_leader() const { return hello_.offer.replica.is_leader(); }
  [[nodiscard]] bool is_echo() const { return policy_.shares_log && !is_leader(); }

  Link& link_;
  Host& host_;
  message::Hello hello_;
  Policy policy_;
  std::string leader_name_;
  const Log& log_;

  bool connected_ = false;
  bool seated_ = false;                    // The leader has welcomed it.
  bool owes_idle_ = false;                 // It is to say Idle as soon as it has no workers.
  bool awaits_stop_ = false;               // It has started a round, and the leader has not stopped that yet.
  bool is_job_over_ = false;               // The leader has said so.
  bool released_ = false;                  // It may exit as soon as it has reported.
  std::optional<message::Active> active_;  // Not yet told.
  Work work_ = Work::none;
  StopReason stop_reason_ = StopReason::finished;
  Report report_ = Report::none;
  bool is_report_of_failure_ = false;
  Outcome own_loss_;
  Duration lease_length_{};  // 0 if it needs none.
  std::optional<Time> lease_end_;
  Time old_leaders_end_{};    // The uptime by which the workers of a leader that fell silent have gone.
  Time old_followers_end_{};  // Likewise, those of its other replicas.
  std::optional<Round> round_;
  std::optional<Outcome> signal_;
  std::optional<Outcome> pending_loss_;  // How the job ends here, unless the leader turns out to be there still.
  std::optional<Outcome> outcome_;
  std::optional<Outcome> leaders_outcome_;
  std::string last_obstacle_ = "no answer";

  Time now_{};
  Time heard_{};
  Time next_ping_{};
  Time next_active_{};
  Time next_notice_;
  Time join_deadline_;
};

}  // namespace muster
