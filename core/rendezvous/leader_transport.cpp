#include "io/network.hpp"
#include "io/stream.hpp"
#include "io/tcp.hpp"
#include "rendezvous/beacon.hpp"
#include "rendezvous/coordinator.hpp"
#include "rendezvous/handshake.hpp"
#include "rendezvous/session.hpp"
#include "rendezvous/transport.hpp"

namespace muster {
namespace {

constexpr LinkId own_link = 1;
constexpr Duration greeting_timeout = 10s;
constexpr Duration greeting_timeout_when_short = 1s;  // While descriptors are short.
constexpr std::size_t spare_strangers = 256;
constexpr std::size_t largest_hello = 65536;

class LeaderTransport final : public Transport, Links {
 public:
  LeaderTransport(EventLoop& loop, const std::optional<Endpoint>& advertised, handshake::Identity identity,
                  const Terms& terms, const Policy& policy, const Log& log, LeadersDuties duties)
      : loop_(loop),
        log_(log),
        duties_(std::move(duties)),
        identity_(std::move(identity)),
        most_strangers_(spare_strangers + terms.trainers + terms.servers),
        coordinator_(*this, terms, policy, log) {
    if (!advertised) return;
    listener_ = listen_tcp(loop, *advertised);
    beacon_.emplace(loop, advertised->host);
    accepting_ = accept_all(
        loop, listener_, [this](Fd socket) { greet(std::move(socket)); },
        [this](const std::string& reason) { make_room(reason); });
  }
  LeaderTransport(const LeaderTransport&) = delete;
  LeaderTransport& operator=(const LeaderTransport&) = delete;
  ~LeaderTransport() override {
    for (auto& [link, connection] : connections_) connection.take_leave();
  }

  void serve(Participant& participant) override {
    participant_ = &participant;
    participant.connected("127.0.0.1", "127.0.0.1");
  }

  void tick(Time now) override {
    now_ = now;
    while (!strangers_.empty() && now - strangers_.begin()->second > greeting_timeout) close(strangers_.begin()->first);
    for (auto& [link, connection] : connections_) connection.session.send_receipt();
    coordinator_.tick(now);
  }

  void send(const Message& message) override {
    loop_.post([this, message] { coordinator_.received(own_link, message); });
  }
  void redial() override {}

 private:
  // It keeps its link's number when its stream is replaced.
  struct Connection {
    void take_leave() const {
      if (stream && trusted) say_goodbye(*stream);
    }

    std::unique_ptr<Stream> stream;  // Null while the replica is expected to dial again.
    handshake::Challenge challenge;
    bool trusted = false;
    std::optional<std::uint64_t> session_id;
    Session session;
    Endpoint beacon;
    std::optional<DeathWatch> death_watch;
  };

  void send(const std::vector<LinkId>& links, const Message& message) override {
    std::shared_ptr<const std::string> frame;
    for (const LinkId link : links) {
      if (link == own_link) {
        loop_.post([this, message] { participant_->received(message); });
      } else if (const auto found = connections_.find(link); found != connections_.end()) {
        if (!frame) frame = std::make_shared<const std::string>(frame_of(message));
        found->second.session.send(frame);
      }
    }
  }

  void close(LinkId link) override {
    if (const auto connection = connections_.extract(link)) connection.mapped().take_leave();
    strangers_.erase(link);
  }

  bool is_broken(LinkId link) override {
    const auto found = connections_.find(link);
    return found != connections_.end() && !found->second.stream;
  }

  void record(const JobEvent& event) override { duties_.record(event); }
  bool wind_up(const Outcome& outcome) override { return duties_.wind_up(outcome); }
  Duration time_left_out() override { return participant_->uptime() - now_; }
  std::optional<Outcome> own_suspension() override { return participant_->own_suspension(); }

  void greet(Fd socket) {
    // Idle connections must not use up the descriptors. A real replica that is dropped here dials again.
    if (strangers_.size() >= most_strangers_) close(strangers_.begin()->first);
    const LinkId link = ++last_link_;
    strangers_[link] = now_;
    Connection& connection = connections_[link];
    connection.challenge = handshake::challenge(local_address(socket));
    read_from(std::move(socket), link);
    connection.stream->send(wire::frame(connection.challenge));
  }

  // A stranger may be about to say hello, or else soon makes room. Without any, the replicas themselves are too many.
  void make_room(const std::string& reason) {
    if (strangers_.empty()) {
      coordinator_.cannot_admit(reason);
    } else if (now_ - strangers_.begin()->second > greeting_timeout_when_short) {
      close(strangers_.begin()->first);
    }
  }

  void read_from(Fd socket, LinkId link) {
    connections_.at(link).stream = std::make_unique<Stream>(
        loop_, std::move(socket), [this, link](std::string_view& received) { consume(link, received); },
        [this, link](const std::string& reason) { broke(link, reason); });
  }

  void broke(LinkId link, const std::string& reason) {
    Connection& connection = connections_.at(link);
    const bool has_beacon = is_numeric_address(connection.beacon.host) && connection.beacon.port > 0;
    if (!has_beacon) {
      end_session(link, reason, Parting::presumed);
      return;
    }
    log_.debug("leader: the connection from ", connection.beacon.host, " has broken (", reason, ')');
    connection.session.detach();
    connection.stream.reset();
    connection.death_watch.emplace(loop_, connection.beacon, reason,
                                   [this, link, reason](Parting parting) { end_session(link, reason, parting); });
  }

  void end_session(LinkId link, const std::string& reason, Parting parting) {
    coordinator_.closed(link, reason, parting);
    close(link);
  }

  // The less is known of the sender, the less it may make us hold.
  [[nodiscard]] std::size_t message_limit(LinkId link) const {
    if (!connections_.at(link).trusted) return handshake::largest_message;
    return strangers_.contains(link) ? largest_hello : largest_message;
  }

  // A packet that makes no sense would come again on the next connection, so it ends the session.
  void consume(LinkId link, std::string_view& received) {
    try {
      const auto bytes = wire::unframe(received, message_limit(link));
      if (!bytes) return;
      if (connections_.at(link).trusted) {
        std::visit([this, link](const auto& content) { this->handle(link, content); }, wire::decode<Packet>(*bytes));
      } else {
        judge_response(link, wire::decode<handshake::Response>(*bytes));
      }
    } catch (const Error& error) {
      end_session(link, error.what(), Parting::presumed);
    }
  }

  void handle(LinkId link, const Message& message) {
    Connection& connection = connections_.at(link);
    if (!connection.session_id) throw input_error("it has begun no session");
    connection.session.count_message();
    if (const auto* hello = std::get_if<message::Hello>(&message)) {
      strangers_.erase(link);
      connection.beacon.host = hello->offer.address;
    }
    coordinator_.received(link, message);
  }

  void handle(LinkId link, const packet::Attach& request) {
    Connection& connection = connections_.at(link);
    if (connection.session_id) throw input_error("it has begun a session already");
    if (request.is_resumed) {
      resume(link, request);
      return;
    }
    connection.session_id = request.session;
    connection.beacon.port = request.beacon_port;
    attach(connection, 0);
  }

  void handle(LinkId link, const packet::Receipt& receipt) { connections_.at(link).session.confirm(receipt.received); }
  void handle(LinkId link, const packet::Goodbye& /*goodbye*/) {
    end_session(link, Stream::closed_by_peer, Parting::certain);
  }
  static void handle(LinkId /*link*/, const packet::Attached& /*attached*/) {
    throw input_error("its request makes no sense");
  }

  // The replica says nothing more until it is answered, so no bytes are left behind in the newcomer's stream.
  void resume(LinkId newcomer, const packet::Attach& request) {
    const auto earlier = std::ranges::find_if(
        connections_, [&](const auto& entry) { return entry.second.session_id == request.session; });
    if (earlier == connections_.end()) throw input_error("its session is over");
    auto& [link, connection] = *earlier;
    connection.session.confirm(request.received);
    log_.debug("leader: ", connection.beacon.host, " has connected again");
    connection.death_watch.reset();
    coordinator_.heard_from(link);
    read_from(connections_.at(newcomer).stream->release(), link);
    close(newcomer);
    attach(connection, request.received);
  }

  void attach(Connection& connection, std::uint64_t received) {
    Stream* const stream = connection.stream.get();
    stream->send(frame_of(packet::Attached{connection.session.received(), beacon_->port()}));
    connection.session.attach([stream](std::string_view frame) { stream->send(frame); }, received);
  }

  void judge_response(LinkId link, const handshake::Response& response) {
    Connection& connection = connections_.at(link);
    const handshake::Verdict verdict = handshake::judge(identity_, connection.challenge, response);
    connection.trusted = verdict.doubt == handshake::Doubt::none;
    connection.stream->send(wire::frame(verdict));
    if (connection.trusted) return;
    close(link);
    // This is told only once, so that a stranger cannot flood the log.
    if (!std::exchange(has_told_of_doubt_, true))
      send({own_link}, message::Notice{"refused a replica: " + handshake::explain(verdict.doubt)});
  }

  EventLoop& loop_;
  const Log& log_;
  LeadersDuties duties_;
  handshake::Identity identity_;
  std::size_t most_strangers_;
  Coordinator coordinator_;
  Participant* participant_ = nullptr;
  Fd listener_;
  Subscription accepting_;
  std::optional<Beacon> beacon_;
  std::map<LinkId, Connection> connections_;
  std::map<LinkId, Time> strangers_;  // those that have not said hello, and since when; oldest first
  LinkId last_link_ = own_link;
  bool has_told_of_doubt_ = false;
  Time now_{};
};

}  // namespace

std::unique_ptr<Transport> make_leader_transport(EventLoop& loop, const std::optional<Endpoint>& advertised,
                                                 const handshake::Identity& identity, const Terms& terms,
                                                 const Policy& policy, const Log& log, LeadersDuties duties) {
  return std::make_unique<LeaderTransport>(loop, advertised, identity, terms, policy, log, std::move(duties));
}

}  // namespace muster
