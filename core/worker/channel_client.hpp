#pragma once

#include "base/fd.hpp"
#include "topology/channel.hpp"

namespace muster {

/// The worker's end of its channel.
class ChannelClient {
 public:
  explicit ChannelClient(const std::string& path);

  /// Blocks until the replica answers. Throws if that takes longer than `timeout`, or the channel closes.
  Strings ask(const channel::Request& request, Duration timeout) const;

  [[nodiscard]] int fd() const { return socket_.get(); }

 private:
  Fd socket_;
};

}  // namespace muster
