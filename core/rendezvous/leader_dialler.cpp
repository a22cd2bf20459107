#include "rendezvous/leader_dialler.hpp"

#include <utility>

#include "io/network.hpp"
#include "io/tcp.hpp"

namespace muster {
namespace {

constexpr Duration longest_retry = 500ms;
constexpr Duration dial_timeout = 15s;
constexpr Duration handshake_timeout = 10s;

}  // namespace

LeaderDialler::LeaderDialler(EventLoop& loop, Endpoint leader, std::string fallback_host, handshake::Identity identity,
                             const Log& log, Reports reports)
    : loop_(loop),
      leader_(std::move(leader)),
      fallback_host_(std::move(fallback_host)),
      identity_(std::move(identity)),
      log_(log),
      reports_(std::move(reports)) {}

void LeaderDialler::dial_soon() {
  stream_.reset();
  pending_ = loop_.after(retry_, [this] { dial_now(); });
  retry_ = std::min(retry_ * 3 / 2, longest_retry);
}

void LeaderDialler::cancel() {
  stream_.reset();
  pending_.reset();
}

void LeaderDialler::dial_now() {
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
void LeaderDialler::consider_fallback(const std::string& reason) {
  if (fallback_answers_) {
    log_.warn(cat("cannot reach the leader at ", leader_.text(), " (", reason, "), so ", fallback_host_, " leads"));
    leader_.host = std::exchange(fallback_host_, "");
    dial_now();
    return;
  }
  reports_.unreachable(reason);
  pending_ =
      dial(loop_, {fallback_host_, leader_.port}, dial_timeout, [this](Fd socket, const std::string& /*reason*/) {
        fallback_answers_ = static_cast<bool>(socket);
        dial_soon();
      });
}

void LeaderDialler::await_challenge(Fd socket) {
  step_ = Step::challenge;
  own_address_ = local_address(socket);
  pending_ =
      loop_.after(handshake_timeout, [this] { retry("something listens there, but it does not greet as Muster"); });
  reports_.unreachable("something listens there, but it has not greeted as Muster");
  stream_ = std::make_unique<Stream>(
      loop_, std::move(socket), [this](std::string_view& received) { consume(received); },
      [this](const std::string& reason) { retry(reason); });
}

void LeaderDialler::retry(const std::string& reason) {
  reports_.unreachable(reason);
  dial_soon();
}

void LeaderDialler::refuse(const std::string& reason) {
  cancel();
  reports_.refused(cat("cannot join the leader at ", leader_.text(), ": ", reason));
}

void LeaderDialler::consume(std::string_view& received) {
  const auto bytes = wire::unframe(received, handshake::largest_message);
  if (!bytes) return;
  if (step_ == Step::challenge) {
    answer_challenge(*bytes);
  } else {
    check_verdict(wire::decode<handshake::Verdict>(*bytes));
  }
}

void LeaderDialler::answer_challenge(std::string_view bytes) {
  if (const std::string mismatch = handshake::version_mismatch(bytes); !mismatch.empty()) {
    refuse(mismatch);
    return;
  }
  challenge_ = wire::decode<handshake::Challenge>(bytes);
  response_ = handshake::respond(identity_, challenge_);
  step_ = Step::verdict;
  stream_->send(wire::frame(response_));
}

void LeaderDialler::check_verdict(const handshake::Verdict& verdict) {
  const Endpoint real{challenge_.address, leader_.port};
  const handshake::Doubt doubt = handshake::doubt_after(identity_, challenge_, response_, verdict);
  if (doubt != handshake::Doubt::none) {
    refuse(handshake::explain(doubt));
  } else if (real.host == leader_.host || is_loopback(real.host)) {
    open();
  } else {
    probe_real_address(real);
  }
}

// The advertised name may be a service that forwards only a few ports. Frameworks will use the address behind it.
void LeaderDialler::probe_real_address(const Endpoint& real) {
  pending_ = dial(loop_, real, handshake_timeout / 2, [this, real](Fd socket, const std::string& reason) {
    if (!socket) {
      retry(cat("it answers, but its own address ", real.host, ", which the workers need, does not: ", reason));
      return;
    }
    own_address_ = local_address(socket);
    open();
  });
}

// The leader says nothing more until the replica has, so no bytes are left behind in the stream.
void LeaderDialler::open() {
  retry_ = first_retry;
  fallback_host_.clear();
  Fd socket = stream_->release();
  cancel();
  reports_.connected({std::move(socket), own_address_, challenge_.address});
}

}  // namespace muster
