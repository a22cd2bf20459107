#include "base/random.hpp"
#include "io/network.hpp"
#include "rendezvous/beacon.hpp"
#include "rendezvous/leader_dialler.hpp"
#include "rendezvous/session.hpp"
#include "rendezvous/transport.hpp"

namespace muster {
namespace {

class FollowerTransport final : public Transport {
 public:
  FollowerTransport(EventLoop& loop, const Endpoint& leader, const std::string& fallback_host,
                    const handshake::Identity& identity, const Policy& policy, const Log& log)
      : loop_(loop),
        log_(log),
        longest_silence_(policy.peer_timeout / 2),
        dialler_(loop, leader, fallback_host, identity, log,
                 {.connected = [this](LeaderDialler::Connected connection) { connected(std::move(connection)); },
                  .unreachable = [this](const std::string& reason) { participant_->unreachable(reason); },
                  .refused = [this](const std::string& reason) { refused(reason); }}) {}
  FollowerTransport(const FollowerTransport&) = delete;
  FollowerTransport& operator=(const FollowerTransport&) = delete;
  ~FollowerTransport() override { leave(); }

  void serve(Participant& participant) override {
    participant_ = &participant;
    dialler_.dial_now();
  }

  // A router that has forgotten a connection may drop its packets without a reset. The old connection is kept until
  // there is a new one, since the leader may only be slow.
  void tick(Time now) override {
    now_ = now;
    if (!stream_) return;
    session_->send_receipt();
    if (now - heard_ > longest_silence_ && !dialler_.is_dialling()) dialler_.dial_now();
  }

  void send(const Message& message) override {
    if (session_) session_->send(std::make_shared<const std::string>(frame_of(message)));
  }

  bool is_unacknowledged() override { return !stream_ || stream_->is_retransmitting(); }

  void redial() override {
    leave();
    dialler_.dial_soon();
  }

 private:
  void connected(LeaderDialler::Connected connection) {
    heard_ = now_;
    stream_ = std::make_unique<Stream>(
        loop_, std::move(connection.socket), [this](std::string_view& received) { consume(received); },
        [this](const std::string& reason) { broke(reason); });
    if (session_) {
      session_->detach();
      stream_->send(
          frame_of(packet::Attach{.session = session_id_, .is_resumed = true, .received = session_->received()}));
      return;
    }
    session_id_ = random_number();
    session_.emplace();
    // The beacon outlives a session, or the leader would take this replica for dead while its workers still save.
    if (std::exchange(own_address_, connection.own_address) != connection.own_address)
      beacon_.emplace(loop_, own_address_);
    leaders_beacon_ = {connection.leader_address, 0};
    stream_->send(frame_of(packet::Attach{.session = session_id_, .beacon_port = beacon_->port()}));
    attach(0);
    participant_->connected(connection.own_address, connection.leader_address);
  }

  void attach(std::uint64_t received) {
    session_->attach([this](std::string_view frame) { stream_->send(frame); }, received);
  }

  void refused(const std::string& reason) {
    leave();
    participant_->give_up(Outcome::of(Outcome::Kind::cannot_start, exit_status::bad_input, reason));
  }

  // A packet that makes no sense would come again on the next connection, so it ends the session.
  void consume(std::string_view& received) {
    try {
      const auto bytes = wire::unframe(received, largest_message);
      if (!bytes) return;
      heard_ = now_;
      std::visit([this](const auto& content) { this->handle(content); }, wire::decode<Packet>(*bytes));
    } catch (const Error& error) {
      end_session(error.what(), Parting::presumed);
    }
  }

  void handle(const Message& message) {
    dialler_.cancel();
    session_->count_message();
    act_outside_stream(loop_, [&] { participant_->received(message); });
  }

  void handle(const packet::Attached& attached) {
    leaders_beacon_.port = attached.beacon_port;
    death_watch_.reset();
    if (session_->is_attached()) return;
    attach(attached.received);
    participant_->heard_from_leader();
    log_.info("the connection to the leader broke, and has been made again");
  }

  void handle(const packet::Receipt& receipt) { session_->confirm(receipt.received); }
  // In answer to a resumption, it comes from a new leader, or from one that has given up on this replica meanwhile.
  void handle(const packet::Goodbye& /*goodbye*/) {
    end_session(Stream::closed_by_peer, session_->is_attached() ? Parting::certain : Parting::likely);
  }
  static void handle(const packet::Attach& /*attach*/) { throw input_error("its answer makes no sense"); }

  void broke(const std::string& reason) {
    if (leaders_beacon_.port == 0 || !is_numeric_address(leaders_beacon_.host)) {
      end_session(reason, Parting::presumed);
      return;
    }
    log_.debug("the connection to the leader has broken (", reason, "); dialling again");
    session_->detach();
    stream_.reset();
    death_watch_.emplace(loop_, leaders_beacon_, reason,
                         [this, reason](Parting parting) { end_session(reason, parting); });
    dialler_.dial_soon();
  }

  void end_session(const std::string& reason, Parting parting) {
    leave();
    act_outside_stream(loop_, [&] { participant_->disconnected(reason, parting); });
  }

  void leave() {
    if (stream_) say_goodbye(*stream_);
    stream_.reset();
    session_.reset();
    death_watch_.reset();
    dialler_.cancel();
  }

  EventLoop& loop_;
  const Log& log_;
  Duration longest_silence_;
  LeaderDialler dialler_;
  Participant* participant_ = nullptr;
  std::optional<Session> session_;
  std::uint64_t session_id_ = 0;
  std::unique_ptr<Stream> stream_;  // There is none without a session.
  std::string own_address_;
  std::optional<Beacon> beacon_;
  Endpoint leaders_beacon_;
  std::optional<DeathWatch> death_watch_;
  Time now_{};
  Time heard_{};
};

}  // namespace

std::unique_ptr<Transport> make_follower_transport(EventLoop& loop, const Endpoint& leader,
                                                   const std::string& fallback_host,
                                                   const handshake::Identity& identity, const Policy& policy,
                                                   const Log& log) {
  return std::make_unique<FollowerTransport>(loop, leader, fallback_host, identity, policy, log);
}

}  // namespace muster
