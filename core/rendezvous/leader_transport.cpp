#include "io/network.hpp"
#include "io/stream.hpp"
#include "io/tcp.hpp"
#include "rendezvous/coordinator.hpp"
#include "rendezvous/handshake.hpp"
#include "rendezvous/transport.hpp"

namespace muster {
namespace {

constexpr LinkId own_link = 1;
constexpr Duration greeting_timeout = 10s;
constexpr std::size_t spare_strangers = 256;
constexpr std::size_t largest_hello = 65536;

class LeaderTransport final : public Transport, Coordinator::Links {
 public:
  LeaderTransport(EventLoop& loop, const std::optional<Endpoint>& advertised, std::string token, const Terms& terms,
                  const Policy& policy, const Log& log, std::function<void(const JobEvent&)> record)
      : loop_(loop),
        record_(std::move(record)),
        token_(std::move(token)),
        most_strangers_(spare_strangers + terms.trainers + terms.servers),
        coordinator_(*this, terms, policy, log) {
    if (!advertised) return;
    listener_ = listen_tcp(loop, *advertised);
    accepting_ = accept_all(loop, listener_, [this](Fd socket) { greet(std::move(socket)); });
  }

  void serve(Participant& participant) override {
    participant_ = &participant;
    participant.connected("127.0.0.1", "127.0.0.1");
  }

  void tick(Time now) override {
    now_ = now;
    while (!strangers_.empty() && now - strangers_.begin()->second > greeting_timeout) close(strangers_.begin()->first);
    coordinator_.tick(now);
  }

  void send(const Message& message) override {
    loop_.post([this, message] { coordinator_.received(own_link, message); });
  }
  void redial() override {}

 private:
  struct Connection {
    std::unique_ptr<Stream> stream;
    handshake::Challenge challenge;
    bool trusted = false;
  };

  void send(const std::vector<LinkId>& links, const Message& message) override {
    std::string frame;
    for (const LinkId link : links) {
      if (link == own_link) {
        loop_.post([this, message] { participant_->received(message); });
      } else if (const auto found = connections_.find(link); found != connections_.end()) {
        if (frame.empty()) frame = wire::frame(message);
        found->second.stream->send(frame);
      }
    }
  }

  void close(LinkId link) override {
    connections_.erase(link);
    strangers_.erase(link);
  }

  void record(const JobEvent& event) override { record_(event); }
  std::optional<Outcome> own_suspension() override { return participant_->own_suspension(); }

  void greet(Fd socket) {
    // Idle connections must not use up the descriptors. A real replica that is dropped here dials again.
    if (strangers_.size() >= most_strangers_) close(strangers_.begin()->first);
    const LinkId link = ++last_link_;
    strangers_[link] = now_;
    Connection& connection = connections_[link];
    connection.challenge = handshake::challenge(local_address(socket));
    connection.stream = std::make_unique<Stream>(
        loop_, std::move(socket), [this, link](std::string_view& received) { consume(link, received); },
        [this, link](const std::string& reason) {
          close(link);
          coordinator_.closed(link, reason);
        });
    connection.stream->send(wire::frame(connection.challenge));
  }

  // The less is known of the sender, the less it may make us hold.
  [[nodiscard]] std::size_t message_limit(LinkId link) const {
    if (!connections_.at(link).trusted) return handshake::largest_message;
    return strangers_.contains(link) ? largest_hello : largest_message;
  }

  void consume(LinkId link, std::string_view& received) {
    const auto bytes = wire::unframe(received, message_limit(link));
    if (!bytes) return;
    if (!connections_.at(link).trusted) {
      judge_response(link, wire::decode<handshake::Response>(*bytes));
      return;
    }
    const auto message = wire::decode<Message>(*bytes);
    if (std::holds_alternative<message::Hello>(message)) strangers_.erase(link);
    coordinator_.received(link, message);
  }

  void judge_response(LinkId link, const handshake::Response& response) {
    Connection& connection = connections_.at(link);
    const handshake::Verdict verdict = handshake::judge(token_, connection.challenge, response);
    connection.trusted = verdict.accepted;
    connection.stream->send(wire::frame(verdict));
    if (verdict.accepted) return;
    close(link);
    // This is told only once, so that a stranger cannot flood the log.
    if (!told_of_token_)
      send({own_link}, message::Notice{cat("refused a replica: its ", handshake::token_variable, " differs")});
    told_of_token_ = true;
  }

  EventLoop& loop_;
  std::function<void(const JobEvent&)> record_;
  std::string token_;
  std::size_t most_strangers_;
  Coordinator coordinator_;
  Participant* participant_ = nullptr;
  Fd listener_;
  Subscription accepting_;
  std::map<LinkId, Connection> connections_;
  std::map<LinkId, Time> strangers_;  // those that have not said hello, and since when; oldest first
  LinkId last_link_ = own_link;
  bool told_of_token_ = false;
  Time now_{};
};

}  // namespace

std::unique_ptr<Transport> make_leader_transport(EventLoop& loop, const std::optional<Endpoint>& advertised,
                                                 const std::string& token, const Terms& terms, const Policy& policy,
                                                 const Log& log, std::function<void(const JobEvent&)> record) {
  return std::make_unique<LeaderTransport>(loop, advertised, token, terms, policy, log, std::move(record));
}

}  // namespace muster
