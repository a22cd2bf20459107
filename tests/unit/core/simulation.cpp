#include "simulation.hpp"

#include <deque>
#include <functional>
#include <random>

#include "rendezvous/coordinator.hpp"
#include "rendezvous/participant.hpp"

namespace muster::simulation {
namespace {

class Process;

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
  Duration up_to(Duration longest) { return Duration(between(0, static_cast<int>(longest.count()))); }
  void at(Time time, std::function<void()> event) { events.emplace(time, std::move(event)); }
  // Mostly quick, sometimes slow.
  Time arrival(Time& last) { return last = std::max(last, now + up_to(between(0, 19) == 0 ? 400ms : 5ms)); }
  void start(int replica, Duration delay);

  const Scenario& scenario;
  std::mt19937_64 random{scenario.seed};
  Time now{};
  std::multimap<Time, std::function<void()>> events;
  std::deque<Connection> connections;
  std::vector<std::shared_ptr<Process>> processes;
  std::map<int, Process*> current;
};

class Process final : Participant::Link, Participant::Host, Coordinator::Links {
 public:
  Process(World& world, int replica)
      : world_(world),
        born_(world.now),
        life_{.replica = replica},
        participant_(*this, *this, hello(), world.scenario.policy, "the leader") {
    if (replica == 0)
      coordinator_.emplace(static_cast<Coordinator::Links&>(*this), hello().terms, world.scenario.policy);
    redial();
    tick();
  }

  [[nodiscard]] const Life& life() const { return life_; }

  void harm(int kind) {
    if (!alive_ || life_.harmed) return;
    life_.harmed = true;
    if (kind == 0) die();
    if (kind == 1) participant_.signalled(Outcome::of(Outcome::Kind::signal, 143, "signalled"));
    if (kind == 2) alive_ = false;  // Frozen: its connections stay open.
  }

 private:
  static constexpr LinkId no_link = -1;

  message::Hello hello() {
    const Scenario& scenario = world_.scenario;
    return {.terms = {.trainers = scenario.trainers, .stages = scenario.stages},
            .member = {.replica = {Role::trainer, life_.replica}, .node = life_.replica},
            .incarnation = world_.random()};
  }

  void at(Time time, std::function<void()> event) {
    world_.at(time, [this, event = std::move(event)] {
      if (alive_) event();
    });
  }
  void soon(Duration longest, std::function<void()> event) { at(world_.now + world_.up_to(longest), std::move(event)); }

  void tick() {
    at(world_.now + 100ms, [this] {
      if (coordinator_) coordinator_->tick(world_.now - born_);
      participant_.tick(world_.now - born_);
      tick();
    });
  }

  void die() {
    hang_up();
    for (const LinkId link : accepted_) close(link);
    alive_ = false;
    if (life_.harmed && world_.scenario.policy.replicas_return) world_.start(life_.replica, world_.up_to(12s));
  }

  void hang_up() {
    if (link_ == no_link) return;
    Connection& connection = world_.connections[link_];
    connection.leader->at(world_.arrival(connection.last_to_leader), [&connection, link = link_] {
      if (std::exchange(connection.open_at_leader, false)) connection.leader->coordinator_->closed(link, "closed");
    });
    link_ = no_link;
  }

  void redial() override {
    hang_up();
    at(world_.now + (coordinator_ ? 0ms : 1ms + world_.up_to(300ms)), [this] {
      Process* leader = coordinator_ ? this : world_.current[0];
      if (leader == nullptr || !leader->alive_) return redial();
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
    connection.leader->at(world_.arrival(connection.last_to_leader), [&connection, link = link_, message] {
      if (connection.open_at_leader) connection.leader->coordinator_->received(link, message);
    });
  }

  void send(LinkId link, const Message& message) override {
    Connection& connection = world_.connections[link];
    if (!connection.open_at_leader) return;
    // Encoding the roster for every one of thousands would be the whole cost of the simulation.
    if (connection.replica->life_.replica == 1) connection.replica->life_.bytes += wire::frame(message).size();
    connection.replica->at(world_.arrival(connection.last_to_replica), [&connection, link, message] {
      if (connection.replica->link_ == link) connection.replica->participant_.received(message);
    });
  }

  void close(LinkId link) override {
    Connection& connection = world_.connections[link];
    if (!std::exchange(connection.open_at_leader, false)) return;
    connection.replica->at(world_.arrival(connection.last_to_replica), [&connection, link] {
      if (connection.replica->link_ != link) return;
      connection.replica->link_ = no_link;
      connection.replica->participant_.disconnected("closed");
    });
  }

  std::vector<int> reserve_ports(int count) override {
    std::vector<int> ports(count, 1024);
    return ports;
  }

  void start(std::shared_ptr<const Roster> roster) override {
    life_.rounds.push_back(roster->round);
    participant_.contribute("key", {}, "bytes");
  }

  // The workers end some time after their one all-gather.
  void gathered(const std::string& /*key*/, const Strings& /*parts*/) override {
    Outcome outcome;
    if (world_.between(1, 100) <= world_.scenario.failure_percent) {
      outcome = Outcome::of(Outcome::Kind::worker, 1 + life_.replica, "failed");
      outcome.follow_on = world_.between(0, 2) == 0;
    }
    soon(2s, [this, outcome, round = life_.rounds.size()] {
      if (life_.rounds.size() == round) participant_.result(outcome);
    });
  }

  void stop(const Outcome& /*cause*/) override {
    soon(world_.scenario.policy.grace, [this] { participant_.stopped(); });
  }
  void report(const Outcome& /*outcome*/) override {
    soon(20ms, [this] { participant_.reported(); });
  }
  void notice(const std::string& /*text*/) override {}
  void exit(const Outcome& outcome) override {
    life_.outcome = outcome;
    soon(0ms, [this] { die(); });
  }

  World& world_;
  Time born_;
  Life life_;
  bool alive_ = true;
  LinkId link_ = no_link;
  std::vector<LinkId> accepted_;
  Participant participant_;
  std::optional<Coordinator> coordinator_;
};

void World::start(int replica, Duration delay) {
  at(now + delay,
     [this, replica] { current[replica] = processes.emplace_back(std::make_shared<Process>(*this, replica)).get(); });
}

}  // namespace

std::vector<Life> run(const Scenario& scenario) {
  World world{scenario};
  for (int replica = 0; replica < scenario.trainers; ++replica) world.start(replica, world.up_to(1s));
  for (int fault = 0; fault < scenario.faults; ++fault) {
    world.at(world.up_to(8s), [&world] {
      if (Process* victim = world.current[world.between(0, world.scenario.trainers - 1)])
        victim->harm(world.between(0, 4) / 2);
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
