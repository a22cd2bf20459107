#pragma once

#include "base/files.hpp"
#include "io/stream.hpp"
#include "io/unix_listener.hpp"
#include "mpi_host/host_context.hpp"
#include "topology/channel.hpp"

namespace muster {

/// The replica's end of its workers' channels.
class ChannelServer {
 public:
  using Reply = std::function<void(const Strings&)>;

  struct Services {
    Strings description;
    AllGather all_gather;
    Callback host_mpi;  // all of this replica's workers want it; the answer is mpi_ready()
    std::function<void(const channel::Request&, Reply)> hook;
    std::function<void(const std::string&)> warn;
  };

  /// `member` is null for a replica whose workers have no ranks.
  ChannelServer(EventLoop& loop, const fs::path& path, const Roster& roster, const Member* member, Services services);
  ChannelServer(const ChannelServer&) = delete;
  ChannelServer& operator=(const ChannelServer&) = delete;
  ~ChannelServer() = default;

  [[nodiscard]] const std::string& path() const { return listener_.path(); }
  /// Listens anew if the scratch folder has been cleaned.
  void restore() { listener_.restore(); }
  void mpi_ready(const std::function<StringMap(int rank)>& variables);

 private:
  struct Waiting {
    int client;
    std::string bytes;
  };
  using ByRank = std::map<int, Waiting>;

  void accept(Fd socket);
  void serve(int client, channel::Request request);
  void gather(const ByRank& waiting);
  void reply(int client, const Strings& answer);

  EventLoop& loop_;
  const Roster& roster_;
  const Member* member_;
  Services services_;
  UnixListener listener_;
  std::map<int, std::unique_ptr<Stream>> clients_;
  int last_client_ = 0;
  ByRank gathering_;
  ByRank wanting_mpi_;
  int gathers_ = 0;
};

}  // namespace muster
