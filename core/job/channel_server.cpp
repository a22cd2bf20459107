#include "job/channel_server.hpp"

#include "io/network.hpp"
#include "io/tcp.hpp"

namespace muster {

ChannelServer::ChannelServer(EventLoop& loop, fs::path path, const Roster& roster, const Member* member,
                             Services services)
    : loop_(loop),
      path_(std::move(path)),
      roster_(roster),
      member_(member),
      services_(std::move(services)),
      listener_(listen_unix(path_)) {
  accepting_ = accept_all(loop, listener_, [this](Fd socket) {
    const int client = ++last_client_;
    const auto consume = [this, client](std::string_view& received) {
      if (const auto bytes = wire::unframe(received, channel::largest_message))
        serve(client, wire::decode<channel::Request>(*bytes));
    };
    clients_[client] = std::make_unique<Stream>(
        loop_, std::move(socket), consume, [this, client](const std::string& /*reason*/) { clients_.erase(client); });
  });
}

ChannelServer::~ChannelServer() { ::unlink(path_.c_str()); }

void ChannelServer::serve(int client, channel::Request request) {
  using Kind = channel::Request::Kind;
  if (request.kind == Kind::describe) return reply(client, services_.description);
  const bool ours = member_ != nullptr && request.rank >= member_->first_rank &&
                    request.rank < member_->first_rank + member_->workers;
  if (!ours || request.kind > Kind::host_mpi) throw input_error("a worker's request makes no sense");

  ByRank& waiting = request.kind == Kind::all_gather ? gathering_ : wanting_mpi_;
  waiting[request.rank] = {client, std::move(request.bytes)};
  if (std::ssize(waiting) < member_->workers) return;
  if (request.kind == Kind::all_gather) return gather(std::exchange(gathering_, {}));
  services_.host_mpi();
}

void ChannelServer::gather(const ByRank& waiting) {
  Strings local;
  for (const auto& [rank, entry] : waiting) local.push_back(entry.bytes);
  services_.all_gather(cat("channel/", gathers_++), {}, wire::encode(local), [this, waiting](const Strings& parts) {
    Strings by_rank(roster_.world_size());
    for (const Member& member : roster_.trainers) {
      int rank = member.first_rank;
      for (std::string& bytes : wire::decode<Strings>(parts.at(member.replica.index)))
        by_rank.at(rank++) = std::move(bytes);
    }
    for (const auto& [rank, entry] : waiting) reply(entry.client, by_rank);
  });
}

void ChannelServer::mpi_ready(const std::function<StringMap(int rank)>& variables) {
  for (const auto& [rank, entry] : std::exchange(wanting_mpi_, {}))
    reply(entry.client, channel::flatten(variables(rank)));
}

void ChannelServer::reply(int client, const Strings& answer) {
  if (const auto found = clients_.find(client); found != clients_.end()) found->second->send(wire::frame(answer));
}

}  // namespace muster
