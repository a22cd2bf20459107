#include <utility>

#include "io/network.hpp"
#include "io/stream.hpp"
#include "io/tcp.hpp"
#include "rendezvous/handshake.hpp"
#include "rendezvous/transport.hpp"

namespace muster {
namespace {

constexpr Duration first_retry = 10ms;
constexpr Duration longest_retry = 500ms;
constexpr Duration dial_timeout = 15s;
constexpr Duration handshake_timeout = 10s;

class FollowerTransport final : public Transport {
 public:
  FollowerTransport(EventLoop& loop, Endpoint leader, std::string fallback_host, std::string token, const Log& log)
      : loop_(loop),
        leader_(std::move(leader)),
        fallback_host_(std::move(fallback_host)),
        token_(std::move(token)),
        log_(log) {}

  void serve(Participant& participant) override {
    participant_ = &participant;
    dial_leader();
  }

  void tick(Time /*now*/) override {}

  void send(const Message& message) override {
    if (stream_ && step_ == Step::open) stream_->send(wire::frame(message));
  }

  bool is_unacknowledged() override { return stream_ && stream_->is_retransmitting(); }

  void redial() override {
    stream_.reset();
    pending_ = loop_.after(retry_, [this] { dial_leader(); });
    retry_ = std::min(retry_ * 3 / 2, longest_retry);
  }

 private:
  enum class Step : std::uint8_t { challenge, verdict, probe, open };

  void dial_leader() {
    pending_ = dial(loop_, leader_, dial_timeout, [this](Fd socket, const std::string& reason) {
      if (socket) {
        await_challenge(std::move(socket));
      } else if (fallback_host_.empty()) {
        retry(reason);
      } else {
        consider_fallback(reason);
      }
    });
  }

  // Both may be names of the leader, which then fail alike until it listens. So the fallback is taken only if the first
  // name fails once more after the fallback has answered.
  void consider_fallback(const std::string& reason) {
    if (fallback_answers_) {
      log_.warn(cat("cannot reach the leader at ", leader_.text(), " (", reason, "), so ", fallback_host_, " leads"));
      leader_.host = std::exchange(fallback_host_, "");
      dial_leader();
      return;
    }
    participant_->unreachable(reason);
    pending_ =
        dial(loop_, {fallback_host_, leader_.port}, dial_timeout, [this](Fd socket, const std::string& /*reason*/) {
          fallback_answers_ = static_cast<bool>(socket);
          redial();
        });
  }

  void await_challenge(Fd socket) {
    step_ = Step::challenge;
    own_address_ = local_address(socket);
    pending_ =
        loop_.after(handshake_timeout, [this] { retry("something listens there, but it does not greet as Muster"); });
    participant_->unreachable("something listens there, but it has not greeted as Muster");
    stream_ = std::make_unique<Stream>(
        loop_, std::move(socket), [this](std::string_view& received) { consume(received); },
        [this](const std::string& reason) { closed(reason); });
  }

  void closed(const std::string& reason) {
    if (step_ == Step::open) {
      participant_->disconnected(reason);
    } else {
      retry(reason);
    }
  }

  void retry(const std::string& reason) {
    participant_->unreachable(reason);
    redial();
  }

  void refuse(const std::string& reason) {
    stream_.reset();
    pending_.reset();
    participant_->give_up(Outcome::of(Outcome::Kind::setup, exit_status::bad_input,
                                      cat("cannot join the leader at ", leader_.text(), ": ", reason)));
  }

  void consume(std::string_view& received) {
    const auto bytes = wire::unframe(received, step_ == Step::open ? largest_message : handshake::largest_message);
    if (!bytes) return;
    if (step_ == Step::open) {
      const auto message = wire::decode<Message>(*bytes);
      act_outside_stream(loop_, [&] { participant_->received(message); });
    } else if (step_ == Step::challenge) {
      answer_challenge(*bytes);
    } else {
      check_verdict(wire::decode<handshake::Verdict>(*bytes));
    }
  }

  void answer_challenge(std::string_view bytes) {
    if (const std::string mismatch = handshake::version_mismatch(bytes); !mismatch.empty()) {
      refuse(mismatch);
      return;
    }
    challenge_ = wire::decode<handshake::Challenge>(bytes);
    response_ = handshake::respond(token_, challenge_);
    step_ = Step::verdict;
    stream_->send(wire::frame(response_));
  }

  void check_verdict(const handshake::Verdict& verdict) {
    const Endpoint real{challenge_.address, leader_.port};
    if (!handshake::trusts(token_, challenge_, response_, verdict)) {
      refuse(
          cat(handshake::token_variable, " differs between it and this replica; give all replicas the same, or none"));
    } else if (real.host == leader_.host || is_loopback(real.host)) {
      open();
    } else {
      probe_real_address(real);
    }
  }

  // The advertised name may be a service that forwards only a few ports. Frameworks will use the address behind it.
  void probe_real_address(const Endpoint& real) {
    step_ = Step::probe;
    pending_ = dial(loop_, real, handshake_timeout / 2, [this, real](Fd socket, const std::string& reason) {
      if (!socket) {
        retry(cat("it answers, but its own address ", real.host, ", which the workers need, does not: ", reason));
        return;
      }
      own_address_ = local_address(socket);
      open();
    });
  }

  void open() {
    step_ = Step::open;
    retry_ = first_retry;
    fallback_host_.clear();
    pending_.reset();
    participant_->connected(own_address_, challenge_.address);
  }

  EventLoop& loop_;
  Endpoint leader_;
  std::string fallback_host_;
  bool fallback_answers_ = false;
  std::string token_;
  const Log& log_;
  Participant* participant_ = nullptr;
  Subscription pending_;  // the dial, retry or deadline in progress
  Duration retry_ = first_retry;
  std::unique_ptr<Stream> stream_;
  Step step_ = Step::challenge;
  handshake::Challenge challenge_;
  handshake::Response response_;
  std::string own_address_;
};

}  // namespace

std::unique_ptr<Transport> make_follower_transport(EventLoop& loop, const Endpoint& leader,
                                                   const std::string& fallback_host, const std::string& token,
                                                   const Log& log) {
  return std::make_unique<FollowerTransport>(loop, leader, fallback_host, token, log);
}

}  // namespace muster
