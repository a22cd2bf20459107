#pragma once

#include "base/log.hpp"
#include "io/stream.hpp"
#include "rendezvous/handshake.hpp"

namespace muster {

/// Dials the leader until a handshake completes. If `fallback_host` answers on the leader's port while the leader's own
/// host does not, it takes that one, with a warning. It may be "".
class LeaderDialler {
 public:
  struct Connected {
    Fd socket;
    std::string own_address;
    std::string leader_address;
  };

  struct Reports {
    std::function<void(Connected)> connected;
    /// Why the last try has failed. Another follows.
    std::function<void(const std::string& reason)> unreachable;
    /// Why no try can succeed.
    std::function<void(const std::string& reason)> refused;
  };

  LeaderDialler(EventLoop& loop, Endpoint leader, std::string fallback_host, handshake::Identity identity,
                const Log& log, Reports reports);

  void dial_now();
  /// After a pause that grows with each failure.
  void dial_soon();
  void cancel();
  [[nodiscard]] bool is_dialling() const { return pending_ != nullptr; }

 private:
  enum class Step : std::uint8_t { challenge, verdict };
  static constexpr Duration first_retry = 10ms;

  void consider_fallback(const std::string& reason);
  void await_challenge(Fd socket);
  void retry(const std::string& reason);
  void refuse(const std::string& reason);
  void consume(std::string_view& received);
  void answer_challenge(std::string_view bytes);
  void check_verdict(const handshake::Verdict& verdict);
  void probe_real_address(const Endpoint& real);
  void open();

  EventLoop& loop_;
  Endpoint leader_;
  std::string fallback_host_;
  bool fallback_answers_ = false;
  handshake::Identity identity_;
  const Log& log_;
  Reports reports_;
  Subscription pending_;  // the dial, retry or deadline in progress
  Duration retry_ = first_retry;
  std::unique_ptr<Stream> stream_;
  Step step_ = Step::challenge;
  handshake::Challenge challenge_;
  handshake::Response response_;
  std::string own_address_;
};

}  // namespace muster
