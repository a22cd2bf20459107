#include "job/channel_server.hpp"

#include "process/process_tree.hpp"

namespace muster {
namespace {

// The parts come in the roster's order, which is not that of the ranks where a node has several replicas.
Strings order_by_rank(const Roster& roster, const Strings& parts) {
  Strings by_rank(roster.world_size());
  for (std::size_t position = 0; position < roster.trainers.size(); ++position) {
    auto of_replica = wire::decode<Strings>(parts.at(position));
    for (std::size_t worker = 0; worker < of_replica.size(); ++worker)
      by_rank.at(roster.trainers[position].first_rank + worker) = std::move(of_replica[worker]);
  }
  return by_rank;
}

// The worker would wait in vain, and its peers for it.
[[noreturn]] void fail_to_accept(const std::string& reason) {
  throw input_error("cannot take a worker's connection: ", reason);
}

}  // namespace

ChannelServer::ChannelServer(EventLoop& loop, const fs::path& path, const Roster& roster, const Member* member,
                             Services services)
    : loop_(loop),
      roster_(roster),
      member_(member),
      services_(std::move(services)),
      listener_(
          loop, path, [this](Fd socket) { accept(std::move(socket)); }, fail_to_accept, UnixListener::Users::any) {}

void ChannelServer::accept(Fd socket) {
  if (!is_from_own_job(socket)) return;
  const int client = ++last_client_;
  const auto consume = [this, client](std::string_view& received) {
    if (const auto bytes = wire::unframe(received, channel::largest_message))
      serve(client, wire::decode<channel::Request>(*bytes));
  };
  clients_[client] = std::make_unique<Stream>(
      loop_, std::move(socket), consume, [this, client](const std::string& /*reason*/) { clients_.erase(client); });
}

void ChannelServer::serve(int client, channel::Request request) {
  if (request.kind == channel::describe) {
    reply(client, services_.description);
    return;
  }
  if (request.kind == channel::warning) {
    services_.warn(request.bytes);
    reply(client, {});
    return;
  }
  if (channel::is_of_hook(request.kind)) {
    services_.hook(request, [this, client](const Strings& answer) { reply(client, answer); });
    return;
  }
  const bool is_own_rank = member_ != nullptr && request.rank >= member_->first_rank &&
                           request.rank < member_->first_rank + member_->workers;
  const bool is_known = request.kind == channel::all_gather || request.kind == channel::host_mpi;
  if (!is_known || !is_own_rank) throw input_error("a worker's request makes no sense");

  // Either request is passed on only once all of this replica's workers have made it.
  ByRank& waiting = request.kind == channel::all_gather ? gathering_ : wanting_mpi_;
  waiting[request.rank] = {client, std::move(request.bytes)};
  if (std::ssize(waiting) < member_->workers) return;
  if (request.kind == channel::all_gather) {
    gather(gathering_);
    gathering_.clear();
  } else {
    services_.host_mpi();
  }
}

// Each replica contributes its workers' bytes as one part.
void ChannelServer::gather(const ByRank& waiting) {
  Strings local;
  for (const auto& [rank, entry] : waiting) local.push_back(entry.bytes);
  const std::string key = cat("channel/", gathers_);
  ++gathers_;
  services_.all_gather(key, {}, wire::encode(local), [this, waiting](const Strings& parts) {
    const Strings by_rank = order_by_rank(roster_, parts);
    for (const auto& [rank, entry] : waiting) reply(entry.client, by_rank);
  });
}

void ChannelServer::mpi_ready(const std::function<StringMap(int rank)>& variables) {
  for (const auto& [rank, entry] : wanting_mpi_) reply(entry.client, channel::flatten(variables(rank)));
  wanting_mpi_.clear();
}

void ChannelServer::reply(int client, const Strings& answer) {
  if (const auto found = clients_.find(client); found != clients_.end()) found->second->send(wire::frame(answer));
}

}  // namespace muster
