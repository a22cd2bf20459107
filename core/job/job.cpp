#include "job/job.hpp"

#include <csignal>

#include "base/format.hpp"
#include "io/network.hpp"
#include "job/ending.hpp"
#include "job/own_outcomes.hpp"
#include "job/preparation.hpp"
#include "job/prober.hpp"
#include "job/round_runner.hpp"
#include "job/scheduler_client.hpp"
#include "rendezvous/transport.hpp"
#include "standby/standbys.hpp"
#include "status/prompt_visits.hpp"
#include "status/status_server.hpp"

namespace muster {
namespace {

constexpr Duration tick_interval = 50ms;
constexpr Duration longest_tick = 500ms;  // A longer gap was a suspension, and must not count as the peers' silence.
constexpr Duration double_press = 300ms;  // A launcher above us may pass one Ctrl-C on twice.
constexpr Duration between_scratch_checks = 500ms;
// After a suspension, the others' absence shows within this time.
constexpr Duration aftermath = 5s;

struct Suspension {
  Duration length;
  Time end;
};

// The participant decides, and this carries its decisions out on the machine.
class ReplicaHost final : Participant::Host {
 public:
  ReplicaHost(JobSetup& setup, Supervisor& supervisor)
      : setup_(setup),
        supervisor_(supervisor),
        log_(setup.redactor(), Log::format_for(setup.topology.habits, supervisor.on_terminal()),
             setup.options.log_level, [this](std::string line) { write_message(std::move(line)); }) {}

  int run() {
    supervisor_.output().on_trouble([this](const std::string& text) { log_.tell_loss(text); });
    try {
      prepare();
      join_others();
      loop().run();
    } catch (const Error& error) {
      break_down(error.status(), error.what());
    } catch (const std::exception& error) {
      break_down(exit_status::failure, error.what());
    }
    return status_;
  }

 private:
  EventLoop& loop() { return supervisor_.loop(); }

  void write_message(std::string line) {
    const bool is_json = Log::format_for(setup_.topology.habits, supervisor_.on_terminal()) == Log::Format::json;
    if (setup_.options.has_timestamps && !is_json)
      line = restyle_lines(line, "", {.prefix = utc_text(std::chrono::system_clock::now()) + ' '});
    supervisor_.write_message(std::move(line));
  }

  void prepare() {
    Preparation preparation = prepare_job(setup_, log_);
    setup_ = std::move(preparation.setup);
    scratch_ = std::move(preparation.scratch);
    workers_folder_ = std::move(preparation.workers_folder);
  }

  void join_others() {
    const Topology& topology = setup_.topology;
    log_setup();
    for (const std::string& note : topology.notes) log_.info(note);
    for (const Finding& finding : setup_.findings) {
      if (finding.level != Finding::Level::fatal) log_.warn(cat(finding.problem, "; ", finding.cure));
    }
    if (!scratch_->warning().empty()) log_.warn(scratch_->warning());
    records_.emplace(setup_, loop(), log_, scratch_->path(),
                     [this](const Message& message) { return participant_->tell(message); });
    round_context_.emplace(RoundContext{setup_, supervisor_, log_, scratch_->path(), tether_, records_->appender()});
    if (setup_.options.keeps_standbys && topology.replica.is_trainer()) keep_standbys();
    const Endpoint leader = topology.leader.value_or(Endpoint{});
    if (topology.replica.is_leader()) {
      const LeadersDuties duties{
          .record = [this](const JobEvent& event) { records_->record(event); },
          .wind_up = [this](const Outcome& outcome) { return scheduler_.wind_up(outcome, records_->attempts()); }};
      const bool alone = topology.counts == Counts{};
      transport_ = make_leader_transport(loop(), alone ? std::nullopt : topology.leader, setup_.identity,
                                         setup_.hello.terms, setup_.policy, log_, duties);
    } else {
      transport_ =
          make_follower_transport(loop(), leader, topology.fallback_leader_host, setup_.identity, setup_.policy, log_);
    }
    participant_ =
        std::make_unique<Participant>(*transport_, static_cast<Participant::Host&>(*this), setup_.hello, setup_.policy,
                                      cat("the leader (trainer 0 at ", leader.text(), ')'), log_);
    status_server_.emplace(
        loop(), scratch_->path(), topology,
        StatusServer::Sources{
            [this](const message::AskStatus& ask) { return participant_->tell(ask); },
            [this](Depth depth, const auto& answer) { look_here(depth, answer); },
            [this](Fd client, int rank, bool may_go_far) { prompts_->serve(std::move(client), rank, may_go_far); }});
    prompts_.emplace(PromptVisits::Context{loop(), setup_.workers_folder / prompts_socket, topology.replica,
                                           setup_.hello.host, setup_.policy.has_proved_peers,
                                           [this](const Message& message) { return participant_->tell(message); }});
    supervisor_.on_signal([this](ReceivedSignal signal) { signals_.receive(signal); });
    ticker_ = loop().every(tick_interval, [this] { tick(); });
    scratch_check_ = loop().every(between_scratch_checks, [this] { restore_scratch(); });
    transport_->serve(*participant_);
  }

  void keep_standbys() {
    const auto plan_input = [this](const Roster& roster) { return setup_.plan_input(roster, scratch_->path()); };
    standbys_.emplace(supervisor_, Standbys::Context{log_, scratch_->path(), setup_.policy, setup_.stages,
                                                     setup_.topology.replica, setup_.hello.offer.workers,
                                                     setup_.options.standby_imports, plan_input, leader_teller()});
  }

  Spawner& spawner() { return standbys_ ? *standbys_ : plain_spawner_; }
  WorkerGroup* workers() { return runner_ ? runner_->workers() : nullptr; }

  void log_setup() const {
    const Topology& topology = setup_.topology;
    log_.debug("the ", topology.platform, " plugin says that this is ", topology.replica.name(), " of ",
               count_of(topology.counts.trainer, "trainer"), ", led from ",
               topology.leader ? topology.leader->text() : "here");
    log_.debug("offering ", count_of(setup_.hello.offer.workers, "worker"), " for ", setup_.options.framework.name,
               ", with ", count_of(setup_.gpus, "GPU"), " and ", count_of(setup_.cpus, "core"));
  }

  // This replica cannot go on. The others, if there are any, will find it lost.
  void break_down(int status, const std::string& reason) {
    supervisor_.on_signal(nullptr);
    ticker_.reset();
    runner_.reset();
    prober_.reset();
    standbys_.reset();
    const Outcome outcome = as_final(setup_.policy, Outcome::of(Outcome::Kind::cannot_start, status, reason));
    status_ = outcome.status;
    report_without_loop(outcome, setup_, log_);
    supervisor_.output().flush_now(30s);
  }

  // A stage may clear its TMPDIR, and machines clean old files away.
  void restore_scratch() {
    scratch_->restore();
    workers_folder_->restore();
    status_server_->restore();
    prompts_->holder().restore();
    records_->look_at_metrics_file();
    if (workers() != nullptr) workers()->restore_channel();
  }

  void advance_clock() {
    const BootClock::time_point clock = BootClock::now();
    const Duration gap = clock - last_tick_;
    now_ += std::min(gap, longest_tick);
    last_tick_ = clock;
    if (gap > std::max(longest_tick, setup_.policy.peer_timeout - setup_.policy.heartbeat())) suspension_ = {gap, now_};
  }

  Time uptime() override { return BootClock::now() - began_; }

  void hold_lease(std::optional<Time> end) override {
    try {
      if (end) {
        tether_.lease_until(began_ + *end);
      } else {
        tether_.end_lease();
      }
    } catch (const Error& error) {
      if (!std::exchange(has_told_of_lease_, true))
        log_.warn(cat("the workers would outlive their lease if this node froze: ", error.what()));
    }
  }

  bool has_lease_expired() override { return tether_.has_lease_expired(); }

  std::set<pid_t> lasting_sessions() {
    std::set<pid_t> sessions = daemons_.sessions();
    sessions.merge(spawner().sessions());
    sessions.merge(scheduler_.sessions());
    if (prober_) sessions.merge(prober_->sessions());
    return sessions;
  }

  std::optional<Outcome> own_suspension() override {
    advance_clock();  // A broken connection may be noticed before the first tick.
    if (!suspension_ || now_ - suspension_->end > aftermath) return std::nullopt;
    return about_replica(
        setup_, Outcome::Kind::lost, exit_status::unavailable,
        cat("was suspended for ", duration_text(std::chrono::ceil<std::chrono::seconds>(suspension_->length)),
            ", so the others have given up on it (--peer-timeout)"));
  }

  void forget_suspension() override { suspension_.reset(); }

  void tick() {
    advance_clock();
    if (workers() != nullptr) {
      if (const auto progress = workers()->observer().poll_progress()) participant_->active(*progress);
    }
    // Each of these has a deadline of its own.
    if (runner_ && runner_->is_setting_up()) participant_->active({.is_setting_up = true});
    if (is_reporting_ || (runner_ && runner_->is_stopping())) participant_->active();
    transport_->tick(now_);
    participant_->tick(now_);
  }

  void signalled(SignalReceiver::Signal signal) {
    const int number = signal.number;
    log_.debug("received ", signal_name(number), signal.has_reached_workers ? ", as every process has" : "");
    if (number == SIGUSR1 || number == SIGUSR2) {
      if (workers() != nullptr && !signal.has_reached_workers) workers()->forward(number);
      return;
    }
    if (number == SIGINT && !signal.is_from_above && prompts_->holder().interrupt()) return;
    const bool is_second_ctrl_c = number == SIGINT && interrupted_ && now_ - *interrupted_ > double_press;
    if (is_second_ctrl_c && runner_) {
      runner_->kill();
      return;
    }
    if (number == SIGINT && !interrupted_) interrupted_ = now_;
    const Outcome outcome = outcome_of_signal(setup_, signal);
    const Duration grace = setup_.policy.grace_after(outcome);
    supervisor_.output().hurry(std::max(setup_.time_after_signal(), grace));
    records_->hurry(grace);
    daemons_.hurry(outcome);
    participant_->signalled(outcome);
    if (end_of_grace_) return;
    end_of_grace_ = Clock::now() + grace;
    if (outcome.grace > 0s && runner_) report_first(stop_cause_.failed() ? stop_cause_ : outcome);
  }

  // The platform may kill this replica while its workers still save.
  void report_first(const Outcome& outcome) {
    scheduler_.name_cause(outcome, [this](const Outcome& named) {
      if (is_reporting_ || !endings_.empty()) return;
      records_->store(named);
      const bool is_leaders_to_tell = named.stops_whole_job() && setup_.policy.shares_log;
      if (setup_.topology.replica.is_leader() || !is_leaders_to_tell)
        log_.warn(cat("the workers are asked to stop, and may save for as long as the platform allows: ",
                      named.summary_with_error()));
    });
  }

  std::vector<int> reserve_ports(int count) override {
    ports_ = PortReservation(count);
    return ports_.ports();
  }

  void start(std::shared_ptr<const Roster> roster) override {
    if (roster->is_head(setup_.topology.replica)) announce(*roster);
    ports_ = {};  // The workers are about to listen on them.
    is_reserve_ = false;
    // The work that a planned stop has cut short is done again.
    if (roster->opens_attempt && loss_ && StopOrder::because_of(*loss_).reason == StopReason::planned) loss_.reset();
    const auto result = [this](const Outcome& outcome, const std::vector<Pace>& paces) {
      records_->before_result(outcome, [this, outcome, paces] { participant_->result(outcome, paces); });
    };
    records_->begin_round(*roster);
    prompts_->begin_round(roster->round);
    start_runner(std::move(roster), RoundRunner::Task::run_stage, result);
  }

  void set_up_as_reserve(std::shared_ptr<const Roster> roster) override {
    if (!std::exchange(is_reserve_, true))
      log_.info(setup_.topology.replica.name() + " is in reserve, and waits until it is needed");
    const auto result = [this](const Outcome& outcome, const auto& /*paces*/) { participant_->set_up(outcome); };
    start_runner(std::move(roster), RoundRunner::Task::only_set_up, result);
  }

  void start_runner(std::shared_ptr<const Roster> roster, RoundRunner::Task task,
                    std::function<void(const Outcome&, std::vector<Pace>)> result) {
    const auto all_gather = [this](const std::string& key, std::vector<int> parties, std::string bytes, auto done) {
      gathers_[key] = std::move(done);
      participant_->contribute(key, std::move(parties), std::move(bytes));
    };
    restore_scratch();
    round_ = roster->round;
    runner_.emplace(*round_context_, WorkerGroup::Peers{spawner(), all_gather, std::move(result), leader_teller()},
                    daemons_, std::move(roster), task);
  }

  std::function<void(const Message&)> leader_teller() {
    return [this](const Message& message) { participant_->tell(message); };
  }

  void examine(const std::shared_ptr<const Roster>& roster) override {
    prober_.emplace(*round_context_, roster, leader_teller());
  }

  void run_probe(const preflight::Task& task) override {
    if (prober_) prober_->run(task);
  }

  void stop_probe(std::uint64_t probe) override {
    if (prober_) prober_->stop(probe);
  }

  void leader_has_gone() override {
    prober_.reset();  // Another leader would take an old probe's answer for one to its own.
    prompts_->leader_has_gone();
  }

  void received(const message::ToPrompt& request) override { prompts_->received(request); }

  void received(const message::FromPrompt& answer) override { prompts_->received(answer); }

  void learn(const message::Imports& imports) override {
    if (standbys_) standbys_->learn(imports);
  }

  void received(const message::MetricBatch& batch) override { records_->metrics().received(batch); }

  void received(const message::MetricReceipt& receipt) override { records_->metrics().received(receipt); }

  void announce(const Roster& roster) const {
    const auto stages = std::ssize(setup_.stages);
    if (roster.world_size() == 1 && stages == 1 && roster.round.attempt == 0 && !setup_.policy.is_elastic()) return;
    Strings details = {setup_.topology.platform};
    if (stages > 1) details.push_back(cat("stage ", roster.round.stage + 1, " of ", stages));
    if (roster.round.attempt > 0) details.push_back(cat("attempt ", roster.round.attempt));
    const Stage& stage = setup_.stages.at(roster.round.stage);
    std::string what = count_of(roster.world_size(), "worker");
    if (stage.is_per_node) what = stage.starter().empty() ? "the command" : stage.starter();
    if (stage.is_step()) what = "--" + stage.step_name;
    const int nodes = stage.is_step() ? 1 : roster.node_count();
    log_.info(cat("starting ", what, " on ", count_of(nodes, "node"), " (", join(details, ", "), ')'));
  }

  void gathered(const std::string& key, const Strings& parts) override {
    if (const auto waiting = gathers_.extract(key)) waiting.mapped()(parts);
  }

  void answered(const message::AnswerLaunch& answer) override {
    if (workers() != nullptr) workers()->answered(answer);
  }

  void answered(const message::AnswerStatus& answer) override { status_server_->answered(answer); }

  void survey(const message::Survey& survey) override {
    const auto answer = [this, id = survey.id](const ReplicaSnapshot& snapshot) {
      participant_->tell(message::Surveyed{id, snapshot});
    };
    if (workers() != nullptr) {
      workers()->observer().look(survey.depth, answer);
    } else {
      answer({});
    }
  }

  void look_here(Depth depth, const StatusServer::Answer& answer) {
    if (workers() == nullptr) {
      const bool is_setting_up = runner_ && runner_->is_setting_up();
      answer(
          {round_, is_setting_up ? "running" : "gathering", is_setting_up ? "setting up" : "waiting for the leader"});
      return;
    }
    workers()->observer().look(depth, [this, answer](ReplicaSnapshot here) {
      for (WorkerSnapshot& worker : here.workers) {
        worker.node = setup_.hello.offer.node;
        worker.host = setup_.hello.host;
      }
      answer({round_, "unknown", "the leader does not answer, so only this replica's workers are known", here.workers});
    });
  }

  void stop(const StopOrder& order) override {
    stop_cause_ = order.cause;
    prompts_->holder().end_round();
    signals_.cancel_wait();
    if (order.cause.stop == Outcome::Stop::by_scheduler) {
      signals_.await_own_stop([this, order] { stop_now(order); });
    } else {
      stop_now(order);
    }
  }

  void stop_now(StopOrder order) {
    order.delivered_signal = signals_.stop_that_reached_workers();
    if (!runner_) return;  // They have ended, and only their last metrics are still on the way.
    if (order.reason != StopReason::finished) spawner().tell_of_stop();
    const std::string warning = workers() == nullptr ? "" : workers()->warning();
    if (!warning.empty()) closing_warning_ = warning;
    // Workers that are signalled may still need an all-gather in order to save.
    if (order.reason != StopReason::planned) gathers_.clear();
    runner_->stop(order, [this, cause = order.cause](std::optional<Outcome> loss) {
      if (!loss_) loss_ = std::move(loss);
      gathers_.clear();
      runner_.reset();
      records_->end_round(cause, [this] { participant_->stopped(); });
    });
  }

  void peer_has_gone() override {
    if (workers() != nullptr) workers()->peer_has_gone();
  }

  void run_out_of_time(const Outcome& cause) override { daemons_.hurry(cause); }

  void report(const Outcome& outcome) override {
    prober_.reset();
    standbys_.reset();
    is_reporting_ = true;
    daemons_.stop(outcome, grace_left(), [this, outcome] {
      scheduler_.name_cause(outcome, [this](const Outcome& named) { write_report(named); });
    });
  }

  // After a signal the platform's SIGKILL is on its way, and the report must come before it.
  [[nodiscard]] Duration grace_left() const {
    const Duration grace = setup_.policy.grace;
    if (!end_of_grace_) return grace;
    return std::clamp(std::chrono::floor<Duration>(*end_of_grace_ - Clock::now()), std::min<Duration>(grace, 1s),
                      grace);
  }

  void write_report(const Outcome& outcome) {
    const auto reported = [this] {
      is_reporting_ = false;
      participant_->reported(loss());
    };
    // Another replica's exit may end this container, and with it a reader that has not caught up.
    const auto flushed = [this, reported] {
      if (setup_.topology.counts == Counts{}) {
        reported();
      } else {
        supervisor_.output().when_read(reported);
      }
    };
    endings_.emplace_back(Ending::Context{supervisor_, *records_, log_, participant_->leaves_it_to_leader(outcome)},
                          outcome, closing_warning_, flushed);
  }

  // What this replica has lost, or else a success.
  [[nodiscard]] Outcome loss() const {
    if (const std::optional<Outcome> work = loss_ ? loss_ : daemons_.loss())
      return about_replica(setup_, work->kind, work->status, work->summary);
    std::string output = supervisor_.output().loss();
    if (output.empty()) output = records_->incomplete_rank_log();
    if (output.empty()) return {};
    return about_replica(setup_, Outcome::Kind::output, exit_status::output_lost,
                         "has lost output that it could not write to " + output);
  }

  void exit(const Outcome& outcome) override {
    add_to_event_file(setup_.event_file, outcome, log_.redact());
    status_ = outcome.status;
    loop().stop();
  }

  void notice(Log::Level level, const std::string& text) override {
    if (endings_.empty()) log_.write(level, text);  // The report stays last.
  }

  JobSetup& setup_;
  Supervisor& supervisor_;
  Log log_;
  std::unique_ptr<ScratchFolder> scratch_;
  std::unique_ptr<WorkersFolder> workers_folder_;
  std::optional<Records> records_;
  std::optional<RoundContext> round_context_;
  SetupDaemons daemons_{setup_, supervisor_, log_};
  SchedulerClient scheduler_{setup_, supervisor_, log_};
  SignalReceiver signals_{supervisor_.loop(), setup_.topology.habits.scheduler.may_signal_every_process,
                          [this](SignalReceiver::Signal signal) { signalled(signal); }};
  // It comes before the transport, so that the others hear of this replica's end before its workers' peers fail of it.
  Tether tether_{supervisor_, [this] { return lasting_sessions(); }};
  std::unique_ptr<Transport> transport_;
  std::unique_ptr<Participant> participant_;
  PortReservation ports_;
  std::map<std::string, std::function<void(const Strings&)>> gathers_;
  std::optional<StatusServer> status_server_;
  std::optional<PromptVisits> prompts_;
  Round round_;
  std::optional<Standbys> standbys_;
  Spawner plain_spawner_{supervisor_};
  std::optional<RoundRunner> runner_;
  std::optional<Prober> prober_;
  Subscription ticker_;
  Subscription scratch_check_;
  BootClock::time_point began_ = BootClock::now();
  BootClock::time_point last_tick_ = began_;
  Time now_{};
  std::optional<Time> interrupted_;
  std::optional<Suspension> suspension_;
  std::optional<Clock::time_point> end_of_grace_;  // Once this replica has been signalled.
  Outcome stop_cause_;
  bool is_reserve_ = false;
  bool has_told_of_lease_ = false;
  std::string closing_warning_;
  std::optional<Outcome> loss_;
  std::list<Ending> endings_;  // A loss that shows only after a success has been reported makes a second.
  bool is_reporting_ = false;
  int status_ = exit_status::failure;
};

}  // namespace

int run_job(JobSetup setup) {
  const MemoryWatch memory;
  const auto report_own_end = [&](Exit exit, const std::string& what) {
    const bool on_terminal = writes_to_terminal(STDERR_FILENO, setup.env);
    const Log log(setup.redactor(), Log::format_for(setup.topology.habits, on_terminal));
    const std::string ending = cat("has lost Muster's own supervisor, which ", what, memory.explain(exit));
    Outcome outcome = about_replica(setup, Outcome::Kind::lost, exit.status(), ending);
    outcome.signal = exit.signal;
    report_without_loop(outcome, setup, log);
  };
  return supervise(
      setup.env, [&](Supervisor& supervisor) { return ReplicaHost(setup, supervisor).run(); }, report_own_end);
}

}  // namespace muster
