// A replica's session with the leader outlives the connections that carry it.
//
// Each side counts the messages that it has received, and keeps those that it has sent until the other side's count
// covers them. After a broken connection the replica dials again, the two exchange their counts, and each sends what
// the other lacks. So the state machines above see every message once and in order, and never learn of the break:
//
//   replica                                         leader
//     Attach(session 7), Hello, Idle, Result   ->     has 2 of them when the connection is reset
//     Attach(session 7, resumed, has 3)        ->
//                                              <-     Attached(has 2), and its own messages from the fourth on
//     Result                                   ->
#pragma once

#include <deque>
#include <functional>

#include "rendezvous/messages.hpp"

namespace muster {

namespace packet {

/// A replica's first packet on each connection.
struct Attach {
  std::uint64_t session = 0;  // It is random, so that only its owner can resume it.
  bool is_resumed = false;
  std::uint64_t received = 0;
  int beacon_port = 0;
  static auto fields(auto& self) { return std::tie(self.session, self.is_resumed, self.received, self.beacon_port); }
};

struct Attached {
  std::uint64_t received = 0;
  int beacon_port = 0;
  static auto fields(auto& self) { return std::tie(self.received, self.beacon_port); }
};

struct Receipt {
  std::uint64_t received = 0;
  static auto fields(auto& self) { return std::tie(self.received); }
};

/// The session is over, or is one that the leader does not know.
struct Goodbye {};

}  // namespace packet

/// What a connection carries once its handshake is done.
using Packet = std::variant<Message, packet::Attach, packet::Attached, packet::Receipt, packet::Goodbye>;

inline std::string frame_of(const Packet& packet) { return wire::frame(packet); }

/// One side's bookkeeping, without I/O.
class Session {
 public:
  using Write = std::function<void(std::string_view frame)>;

  /// Writes from now on to a connection whose other side has `received` that many messages, beginning with the rest.
  void attach(Write write, std::uint64_t received);
  void detach() { write_ = nullptr; }
  [[nodiscard]] bool is_attached() const { return write_ != nullptr; }

  /// The frame is shared, since the leader sends the same roster to everybody.
  void send(std::shared_ptr<const std::string> frame);
  /// Throws an input error if that is more than was sent, or less than the other side has said before.
  void confirm(std::uint64_t received);

  void count_message() { ++received_; }
  [[nodiscard]] std::uint64_t received() const { return received_; }
  /// Tells the other side what it may forget, if that has changed.
  void send_receipt();

 private:
  Write write_;
  std::deque<std::shared_ptr<const std::string>> unconfirmed_;
  std::uint64_t confirmed_ = 0;
  std::uint64_t received_ = 0;
  std::uint64_t last_receipt_ = 0;
};

}  // namespace muster
