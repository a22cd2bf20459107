// Both real transports over loopback sockets, on a simulated clock, with a relay between them that breaks.
#include "rendezvous/transport.hpp"

#include <list>

#include "io/network.hpp"
#include "io/tcp.hpp"
#include "simulated_loop.hpp"
#include "support.hpp"

namespace muster {
namespace {

Endpoint free_endpoint() { return {"127.0.0.1", PortReservation(1).ports().front()}; }

class Relay {
 public:
  Relay(EventLoop& loop, Endpoint target)
      : loop_(loop),
        target_(std::move(target)),
        listener_(listen_tcp(loop, {"127.0.0.1", 0})),
        accepting_(accept_all(loop, listener_, [this](Fd socket) { accept(std::move(socket)); })) {}

  [[nodiscard]] Endpoint endpoint() const { return {"127.0.0.1", local_port(listener_)}; }
  [[nodiscard]] int dials() const { return dials_; }
  void close_connections() { connections_.clear(); }
  /// As a router does that has forgotten them.
  void silence_connections() {
    for (Connection& connection : connections_) connection.is_silent = true;
  }
  void set_down(bool is_down) {
    is_down_ = is_down;
    if (is_down) close_connections();
  }

 private:
  struct Connection {
    std::array<std::optional<Stream>, 2> ends;
    bool is_silent = false;
  };

  void accept(Fd socket) {
    ++dials_;
    if (is_down_) return;
    std::array sockets = {std::move(socket), connect_loopback(target_)};
    const auto connection = connections_.emplace(connections_.end());
    for (const int side : {0, 1}) {
      const auto pass_on = [connection, side](std::string_view& received) {
        if (!connection->is_silent) connection->ends.at(1 - side)->send(received);
        received.remove_prefix(received.size());
      };
      const auto closed = [this, connection](const std::string& /*reason*/) {
        if (!connection->is_silent) connections_.erase(connection);
      };
      connection->ends.at(side).emplace(loop_, std::move(sockets.at(side)), pass_on, closed);
    }
  }

  EventLoop& loop_;
  Endpoint target_;
  Fd listener_;
  Subscription accepting_;
  std::list<Connection> connections_;
  int dials_ = 0;
  bool is_down_ = false;
};

// Its workers run until it is told of their result.
class ConnectedReplica final : Participant::Host {
 public:
  ConnectedReplica(EventLoop& loop, int index, const Endpoint& leader) : loop_(loop), began_(loop.now()) {
    const Policy policy{.declared = {2}};
    const message::Hello hello{.terms = {.trainers = 2},
                               .offer = {.replica = {Role::trainer, index}, .node = index},
                               .incarnation = static_cast<std::uint64_t>(index + 1)};
    if (index == 0) {
      transport_ = make_leader_transport(loop, leader, {}, hello.terms, policy, silent_log(), {});
    } else {
      transport_ = make_follower_transport(loop, leader, "", {}, policy, silent_log());
    }
    participant_.emplace(*transport_, static_cast<Host&>(*this), hello, policy, "the leader", silent_log());
    ticker_ = loop.every(100ms, [this] {
      transport_->tick(uptime());
      participant_->tick(uptime());
    });
    transport_->serve(*participant_);
  }

  void end_workers(int status) {
    participant_->result(status == 0 ? Outcome{} : Outcome::of(Outcome::Kind::worker, status, "failed"));
  }
  [[nodiscard]] int starts() const { return starts_; }
  /// "" while it lives.
  [[nodiscard]] const std::string& end() const { return end_; }

 private:
  std::vector<int> reserve_ports(int /*count*/) override { return {1024}; }
  void start(std::shared_ptr<const Roster> /*roster*/) override { ++starts_; }
  void set_up_as_reserve(std::shared_ptr<const Roster> /*roster*/) override {}
  void gathered(const std::string& /*key*/, const Strings& /*parts*/) override {}
  void answered(const message::AnswerLaunch& /*answer*/) override {}
  void answered(const message::AnswerStatus& /*answer*/) override {}
  void survey(const message::Survey& /*survey*/) override {}
  Time uptime() override { return std::chrono::floor<Time>(loop_.now() - began_); }
  void hold_lease(std::optional<Time> /*end*/) override {}
  bool has_lease_expired() override { return false; }
  void stop(const StopOrder& /*order*/) override {
    pending_ = loop_.after(0s, [this] { participant_->stopped(); });
  }
  void report(const Outcome& /*outcome*/) override {
    pending_ = loop_.after(0s, [this] { participant_->reported({}); });
  }
  void exit(const Outcome& outcome) override { end_ = outcome.text(); }
  void notice(Log::Level /*level*/, const std::string& /*text*/) override {}

  EventLoop& loop_;
  Clock::time_point began_;
  std::unique_ptr<Transport> transport_;
  std::optional<Participant> participant_;
  Subscription ticker_;
  Subscription pending_;
  int starts_ = 0;
  std::string end_;
};

struct RelayedJob {
  RelayedJob() { loop.run_for(1s); }

  SimulatedLoop loop;
  Endpoint port = free_endpoint();
  ConnectedReplica leader{loop, 0, port};
  Relay relay{loop, port};
  ConnectedReplica follower{loop, 1, relay.endpoint()};
};

TEST(Transport, AClosedConnectionIsMadeAgainAndTheWorkersNeverNotice) {
  RelayedJob job;
  for (int breaks = 0; breaks < 3; ++breaks) {
    job.relay.close_connections();
    job.loop.run_for(40s);
  }
  job.leader.end_workers(0);
  job.follower.end_workers(0);
  job.loop.run_for(5s);
  EXPECT_EQ(job.relay.dials(), 4);
  EXPECT_EQ(job.follower.starts(), 1);
  EXPECT_EQ(job.follower.end(), "success");
}

TEST(Transport, ASilentConnectionIsReplacedAfterHalfThePeerTimeout) {
  RelayedJob job;
  job.relay.silence_connections();
  job.loop.run_for(13s);
  EXPECT_EQ(job.relay.dials(), 1);
  job.loop.run_for(1min);
  EXPECT_EQ(job.relay.dials(), 2);
  EXPECT_EQ(job.leader.end() + job.follower.end(), "");
  EXPECT_EQ(job.follower.starts(), 1);
}

TEST(Transport, AResultFromDuringAnOutageArrivesAfterIt) {
  RelayedJob job;
  job.relay.set_down(true);
  job.follower.end_workers(3);
  job.loop.run_for(25s);
  EXPECT_EQ(job.leader.end(), "");
  job.relay.set_down(false);
  job.loop.run_for(5s);
  EXPECT_EQ(job.leader.end(), "status 3, failed");
}

TEST(Transport, AnOutageBeyondThePeerTimeoutIsALossAndIsDialledTwiceASecondMeanwhile) {
  RelayedJob job;
  job.relay.set_down(true);
  job.loop.run_for(28s);
  EXPECT_THAT(job.relay.dials(), testing::AllOf(testing::Gt(50), testing::Lt(70)));
  EXPECT_EQ(job.leader.end() + job.follower.end(), "");
  job.loop.run_for(5s);
  EXPECT_THAT(job.leader.end(), testing::HasSubstr("status 69, trainer 1 on  was lost: no heartbeat for 30s"));
  EXPECT_THAT(job.follower.end(), testing::HasSubstr("cannot reach the leader"));
}

TEST(Transport, AFollowerDialsUntilALateLeaderComes) {
  SimulatedLoop loop;
  const Endpoint port = free_endpoint();
  const ConnectedReplica follower(loop, 1, port);
  loop.run_for(19min);
  const ConnectedReplica leader(loop, 0, port);
  loop.run_for(1s);
  EXPECT_EQ(follower.starts(), 1);
}

TEST(Transport, AListenerThatNeverGreetsIsNamedAtTheJoinTimeout) {
  SimulatedLoop loop;
  const Fd listener = listen_tcp(loop, {"127.0.0.1", 0});
  const ConnectedReplica follower(loop, 1, {"127.0.0.1", local_port(listener)});
  loop.run_for(19min);
  EXPECT_EQ(follower.end(), "");
  loop.run_for(2min);
  EXPECT_THAT(follower.end(), testing::ContainsRegex("never answered within 20m.*something listens there"));
}

TEST(Transport, TheLeaderHangsUpOnAStrangerThatSaysNothingForTenSeconds) {
  RelayedJob job;
  bool is_closed = false;
  const Stream stranger(
      job.loop, connect_loopback(job.port), [](std::string_view& received) { received.remove_prefix(received.size()); },
      [&](const std::string& /*reason*/) { is_closed = true; });
  job.loop.run_for(9s);
  EXPECT_FALSE(is_closed);
  job.loop.run_for(2s);
  EXPECT_TRUE(is_closed);
}

}  // namespace
}  // namespace muster
