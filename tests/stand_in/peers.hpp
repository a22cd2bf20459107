// The ranks of one communicator, each connected to every other by a socket. Nothing here blocks for long.
#pragma once

#include <string>
#include <vector>

#include "base/fd.hpp"

namespace stand_in {

class Peers {
 public:
  enum class Progress : std::uint8_t { waiting, done, peer_lost };

  /// All ranks give the same `meeting`, which names their sockets.
  Peers(std::string meeting, int rank, int size);

  /// Call it until it returns true.
  bool connect();

  /// Starts to send `message` to every other rank, and to receive theirs.
  void begin_exchange(const std::string& message);
  /// Waits a few milliseconds at most.
  Progress continue_exchange();
  /// Once the exchange is done: a rank's message, this one's included.
  [[nodiscard]] std::string_view message_of(int rank) const;

 private:
  struct Link {
    muster::Fd socket;
    std::size_t sent = 0;
    std::string received;
  };

  bool connect_to_lower_ranks();
  void accept_higher_ranks();
  bool transfer(Link& link) const;

  std::string meeting_;
  int rank_;
  muster::Fd listener_;
  std::vector<Link> links_;  // by rank; this rank's has no socket
  std::string frame_;        // the message's length, and then the message
};

}  // namespace stand_in
