#include "simulation.hpp"

#include <deque>
#include <functional>
#include <numeric>
#include <random>

#include "rendezvous/coordinator.hpp"
#include "rendezvous/participant.hpp"
#include "support.hpp"

namespace muster::simulation {
namespace {

class Process;

enum class Harm : std::uint8_t { kill, signal, freeze };

// Delivers in order, as TCP does: what was sent before a close still arrives.
struct Connection {
  Process* replica;
  Process* leader;
  Time last_to_leader{};
  Time last_to_replica{};
  bool open_at_leader = true;
};

struct World {
  int between(int low, int high) { return low + static_cast<int>(random() % static_cast<unsigned>(high - low + 1)); }
  bool happens(int percent) { return between(1, 100) <= percent; }
  Duration up_to(Duration longest) { return Duration(between(0, static_cast<int>(longest.count()))); }
  void at(Time time, std::function<void()> event) { events.emplace(time, std::move(event)); }
  // Mostly quick, sometimes slow.
  Time arrival(Time& last, Time not_before) {
    last = std::max(last, std::max(now, not_before) + up_to(happens(5) ? 400ms : 5ms));
    return last;
  }
  void start(Replica replica, Duration delay);

  const Scenario& scenario;
  Policy policy;
  std::mt19937_64 random{scenario.seed};
  Time now{};
  std::multimap<Time, std::function<void()>> events;
  std::deque<Connection> connections;
  std::vector<std::shared_ptr<Process>> processes;
  std::map<Replica, Process*> current;
};

class Process final : Participant::Link, Participant::Host, Links {
 public:
  Process(World& world, Replica replica)
      : world_(world),
        born_(world.now),
        life_{.replica = replica, .incarnation = world.random()},
        participant_(*this, *this, hello(), world.policy, "the leader", silent_log()) {
    if (replica.is_leader())
      coordinator_.emplace(static_cast<Links&>(*this), hello().terms, world.policy, silent_log());
    redial();
    tick();
  }

  [[nodiscard]] const Life& life() const { return life_; }

  void suffer(Harm harm) {
    if (!alive_ || life_.harmed) return;
    life_.harmed = true;
    if (harm == Harm::kill) die();
    if (harm == Harm::signal) participant_.signalled(Outcome::of(Outcome::Kind::signal, 143, "signalled"));
    if (harm == Harm::freeze) alive_ = false;  // Its connections stay open.
  }

  // Its workers run on meanwhile, which is the worst case.
  void suspend(Duration length) {
    if (std::exchange(is_suspended_, true)) return;
    world_.at(world_.now + length, [this] {
      is_suspended_ = false;
      for (const auto& event : std::exchange(postponed_, {})) {
        if (alive_) event();
      }
    });
  }

  void cut_off(Duration length) { reachable_from_ = std::max(reachable_from_, world_.now + length); }

 private:
  static constexpr LinkId no_link = -1;

  message::Hello hello() {
    const Scenario& scenario = world_.scenario;
    std::vector<int> gpus(scenario.gpus);
    std::iota(gpus.begin(), gpus.end(), 0);
    return {.terms = {.trainers = scenario.trainers, .servers = scenario.servers, .stages = scenario.stages},
            .offer = {.replica = life_.replica, .node = life_.replica.index / scenario.replicas_per_node},
            .host = cat("host-", life_.replica.index / scenario.replicas_per_node),
            .incarnation = life_.incarnation,
            .replicas_on_node = scenario.replicas_per_node,
            .gpus_to_probe = gpus};
  }

  void at(Time time, std::function<void()> event) {
    world_.at(time, [this, event = std::move(event)] {
      if (is_suspended_) {
        postponed_.push_back(event);
      } else if (alive_) {
        event();
      }
    });
  }
  void soon(Duration longest, std::function<void()> event) { at(world_.now + world_.up_to(longest), std::move(event)); }

  void tick() {
    at(world_.now + 100ms, [this] {
      clock_ += 100ms;
      if (coordinator_) coordinator_->tick(clock_);
      if (shows_progress_ || is_stopping_) participant_.active();
      participant_.tick(clock_);
      tick();
    });
  }

  Time uptime() override { return world_.now - born_; }
  Duration time_left_out() override { return uptime() - clock_; }

  // The kernel keeps the lease, so it ends on time whatever has become of this process.
  void hold_lease(std::optional<Time> end) override {
    const int lease = ++leases_;
    if (!end) return;
    world_.at(std::max(world_.now, born_ + *end), [this, lease] {
      if (lease != leases_) return;
      has_lease_expired_ = true;
      end_shift();
    });
  }
  bool has_lease_expired() override { return has_lease_expired_; }

  void end_shift() {
    if (!life_.shifts.empty()) life_.shifts.back().end = std::min(life_.shifts.back().end, world_.now);
  }

  // TCP sends again until a partition has healed.
  static Time open_from(const Connection& connection) {
    if (connection.replica == connection.leader) return {};
    return std::max(connection.replica->reachable_from_, connection.leader->reachable_from_);
  }
  Time arrival_at_leader(Connection& connection) {
    return world_.arrival(connection.last_to_leader, open_from(connection));
  }
  Time arrival_at_replica(Connection& connection) {
    return world_.arrival(connection.last_to_replica, open_from(connection));
  }

  void die() {
    end_shift();
    hang_up(Parting::certain);
    for (const LinkId link : accepted_) close(link, world_.happens(50) ? Parting::certain : Parting::likely);
    alive_ = false;
    if (life_.harmed && world_.scenario.policy.replicas_return) world_.start(life_.replica, world_.up_to(12s));
  }

  void hang_up(Parting parting) {
    if (link_ == no_link) return;
    Connection& connection = world_.connections[link_];
    connection.leader->at(arrival_at_leader(connection), [&connection, link = link_, parting] {
      if (std::exchange(connection.open_at_leader, false))
        connection.leader->coordinator_->closed(link, "closed", parting);
    });
    link_ = no_link;
  }

  void redial() override {
    hang_up(Parting::presumed);
    at(world_.now + (coordinator_ ? 0ms : 1ms + world_.up_to(300ms)), [this] {
      Process* leader = coordinator_ ? this : world_.current[Replica{}];
      if (leader == nullptr || !leader->alive_ || open_from({this, leader}) > world_.now) {
        redial();
        return;
      }
      link_ = world_.connections.size();
      world_.connections.push_back({this, leader});
      leader->accepted_.push_back(link_);
      participant_.connected("127.0.0.1", "127.0.0.1");
    });
  }

  void send(const Message& message) override {
    if (link_ == no_link) return;
    Connection& connection = world_.connections[link_];
    life_.bytes += wire::frame(message).size();
    connection.leader->at(arrival_at_leader(connection), [&connection, link = link_, message] {
      if (connection.open_at_leader) connection.leader->coordinator_->received(link, message);
    });
  }

  void send(const std::vector<LinkId>& links, const Message& message) override {
    const std::size_t bytes = wire::frame(message).size();
    if (std::holds_alternative<message::Start>(message)) ++life_.rosters_encoded;
    for (const LinkId link : links) {
      Connection& connection = world_.connections[link];
      if (!connection.open_at_leader) continue;
      connection.replica->life_.bytes += bytes;
      connection.replica->at(arrival_at_replica(connection), [&connection, link, message] {
        if (connection.replica->link_ == link) connection.replica->participant_.received(message);
      });
    }
  }

  void close(LinkId link) override { close(link, Parting::certain); }

  void close(LinkId link, Parting parting) {
    Connection& connection = world_.connections[link];
    if (!std::exchange(connection.open_at_leader, false)) return;
    connection.replica->at(arrival_at_replica(connection), [&connection, link, parting] {
      if (connection.replica->link_ != link) return;
      connection.replica->link_ = no_link;
      connection.replica->participant_.disconnected("closed", parting);
    });
  }

  std::vector<int> reserve_ports(int count) override {
    std::vector<int> ports(count, 1024);
    return ports;
  }

  void start(std::shared_ptr<const Roster> roster) override {
    life_.rounds.push_back(roster->round);
    life_.rosters.push_back(roster);
    life_.shifts.push_back({.leader = roster->secret, .round = roster->round, .start = world_.now});
    life_.last_leader = roster->secret;
    shows_progress_ = false;
    const bool fails = world_.happens(world_.scenario.failure_percent);
    if (life_.replica.is_trainer()) {
      participant_.contribute("key", {}, "bytes");
    } else if (life_.replica.role == Role::evaluator) {
      end_workers(fails ? evaluators_status : 0);
    } else if (fails) {
      // A parameter server serves until it is stopped, so even an exit with 0 is a failure.
      end_workers(world_.happens(50) ? servers_status : 0);
    }
  }

  void set_up_as_reserve(std::shared_ptr<const Roster> roster) override {
    life_.last_leader = roster->secret;
    const bool fails = !is_set_up_ && world_.happens(world_.scenario.failure_percent);
    soon(is_set_up_ ? 0s : 1s, [this, fails, stops = stops_] {
      if (stops != stops_) return;
      is_set_up_ = !fails;
      participant_.set_up(fails ? Outcome::of(Outcome::Kind::worker, trainers_status, "failed") : Outcome{});
    });
  }

  void run_probe(const preflight::Task& task) override {
    ++life_.probes;
    if (task.rank == 0 && task.size > 1) participant_.tell(message::Probed{.probe = task.probe, .meeting = "here"});
    const int node = life_.replica.index / world_.scenario.replicas_per_node;
    const std::optional<preflight::Reading> reading = world_.scenario.reading_of(node, task, world_.now);
    if (!reading) return;
    soon(1s, [this, task, reading, examinations = examinations_] {
      if (examinations == examinations_) participant_.tell(message::Probed{task.probe, task.rank, "", *reading});
    });
  }
  void leader_has_gone() override { ++examinations_; }

  // A trainer's workers train for some time after their one all-gather, unless they hang.
  void gathered(const std::string& /*key*/, const Strings& /*parts*/) override {
    if (world_.happens(world_.scenario.hang_percent)) return;
    shows_progress_ = true;
    if (world_.scenario.result_of) {
      const int node = life_.replica.index / world_.scenario.replicas_per_node;
      if (const auto outcome = world_.scenario.result_of(node, *life_.rosters.back())) end_workers(*outcome);
      return;
    }
    end_workers(world_.happens(world_.scenario.failure_percent) ? trainers_status + life_.replica.index : 0);
  }

  void answered(const message::AnswerLaunch& /*answer*/) override {}
  void answered(const message::AnswerStatus& /*answer*/) override {}
  void survey(const message::Survey& survey) override {
    soon(time_to_look(survey.depth), [this, id = survey.id] { participant_.tell(message::Surveyed{id, {}}); });
  }

  void end_workers(int status) {
    Outcome outcome;
    if (status != 0) {
      outcome = Outcome::of(Outcome::Kind::worker, status, "failed");
      outcome.is_victim = world_.happens(33);
      if (outcome.is_victim) outcome.error.loss = world_.happens(50) ? PeerLoss::timeout : PeerLoss::connection;
    }
    end_workers(outcome);
  }

  void end_workers(const Outcome& outcome) {
    soon(2s, [this, outcome, stops = stops_] {
      if (stops != stops_) return;
      shows_progress_ = false;
      participant_.result(outcome);
    });
  }

  void stop(const StopOrder& order) override {
    shows_progress_ = false;
    is_stopping_ = true;
    if (!life_.shifts.empty() && !life_.shifts.back().reason) life_.shifts.back().reason = order.reason;
    const Duration time_to_save = order.reason == StopReason::stale ? 0s : world_.policy.grace;
    soon(time_to_save, [this, stops = ++stops_] {
      if (stops != stops_) return;
      is_stopping_ = false;
      has_lease_expired_ = false;
      end_shift();
      participant_.stopped();
    });
  }
  void report(const Outcome& /*outcome*/) override {
    soon(20ms, [this] { participant_.reported({}); });
  }
  void notice(Log::Level /*level*/, const std::string& /*text*/) override {}
  void exit(const Outcome& outcome) override {
    life_.outcome = outcome;
    soon(0ms, [this] { die(); });
  }

  World& world_;
  Time born_;
  Life life_;
  Time clock_{};  // It leaves suspensions out.
  Time reachable_from_{};
  std::vector<std::function<void()>> postponed_;
  bool alive_ = true;
  bool is_suspended_ = false;
  bool is_stopping_ = false;
  bool has_lease_expired_ = false;
  int leases_ = 0;
  bool shows_progress_ = false;
  bool is_set_up_ = false;
  int stops_ = 0;
  int examinations_ = 0;
  LinkId link_ = no_link;
  std::vector<LinkId> accepted_;
  Participant participant_;
  std::optional<Coordinator> coordinator_;
};

void World::start(Replica replica, Duration delay) {
  at(now + delay, [this, replica] {
    processes.push_back(std::make_shared<Process>(*this, replica));
    current[replica] = processes.back().get();
  });
}

std::vector<Replica> replicas_of(const Scenario& scenario) {
  const Counts counts{scenario.trainers, scenario.servers, scenario.evaluators};
  std::vector<Replica> replicas;
  for (const Role role : {Role::trainer, Role::ps, Role::evaluator}) {
    for (int index = 0; index < counts.of(role); ++index) replicas.push_back({role, index});
  }
  return replicas;
}

}  // namespace

std::vector<Life> run(const Scenario& scenario) {
  World world{scenario, scenario.policy};
  world.policy.declared = {scenario.trainers, scenario.servers, scenario.evaluators};
  const std::vector<Replica> replicas = replicas_of(scenario);
  for (const Replica replica : replicas) {
    const bool is_late = replica.is_trainer() && replica.index >= std::max(1, scenario.trainers - scenario.late);
    world.start(replica, world.up_to(is_late ? 20s : 1s));
  }
  for (int fault = 0; fault < scenario.faults; ++fault) {
    constexpr std::array harms = {Harm::kill, Harm::kill, Harm::signal, Harm::signal, Harm::freeze};
    const Replica victim = replicas.at(world.random() % replicas.size());
    const Harm harm = harms.at(world.random() % harms.size());
    world.at(world.up_to(8s), [&world, victim, harm] {
      if (Process* process = world.current[victim]) process->suffer(harm);
    });
  }
  for (int outage = 0; outage < scenario.outages; ++outage) {
    const Replica victim = replicas.at(world.random() % replicas.size());
    world.at(world.up_to(12s), [&world, victim] {
      Process* process = world.current[victim];
      if (process == nullptr) return;
      const Duration length = world.up_to(3 * world.policy.peer_timeout);
      if (world.happens(50)) {
        process->suspend(length);
      } else {
        process->cut_off(length);
      }
    });
  }
  while (!world.events.empty() && world.now < 1h) {
    const auto event = world.events.extract(world.events.begin());
    world.now = event.key();
    event.mapped()();
  }
  std::vector<Life> lives;
  lives.reserve(world.processes.size());
  for (const auto& process : world.processes) lives.push_back(process->life());
  return lives;
}

}  // namespace muster::simulation
