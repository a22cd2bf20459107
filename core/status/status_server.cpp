#include "status/status_server.hpp"

#include <fcntl.h>
#include <sys/socket.h>

#include "blame/status_view.hpp"

namespace muster {
namespace {

// The leader waits a second for a frozen node. If it is frozen itself, this replica's own workers are better than
// nothing.
constexpr Duration wait_for_leader = 1250ms;
constexpr Duration longest_visit = 30s;
constexpr std::size_t largest_request = 1024;
constexpr std::size_t most_clients = 64;

bool is_same_user(const Fd& socket) {
  ucred peer{};
  socklen_t size = sizeof peer;
  return ::getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 && peer.uid == ::geteuid();
}

Fd hold_folder(const fs::path& folder) { return Fd(::open(folder.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC)); }

std::string job_name(const Topology& topology) {
  if (topology.counts == Counts{} || !topology.leader) return cat("pid ", ::getpid());
  return cat(topology.job_id, ' ', topology.leader->text());
}

}  // namespace

StatusServer::StatusServer(EventLoop& loop, const fs::path& scratch, const Topology& topology, Sources sources)
    : loop_(loop),
      identity_{job_name(topology), topology.replica.name()},
      sources_(std::move(sources)),
      folder_(hold_folder(scratch)),
      listener_(loop, scratch / status_socket, [this](Fd socket) { accept(std::move(socket)); }) {}

void StatusServer::restore() {
  if (listener_.restore()) folder_ = hold_folder(fs::path(listener_.path()).parent_path());
}

void StatusServer::accept(Fd socket) {
  if (!is_same_user(socket) || clients_.size() >= most_clients) return;
  const int id = ++last_client_;
  const auto consume = [this, id](std::string_view& received) {
    if (const auto bytes = wire::unframe(received, largest_request)) serve(id, wire::decode<Strings>(*bytes));
  };
  Client& client = clients_[id];
  client.stream = std::make_unique<Stream>(loop_, std::move(socket), consume,
                                           [this, id](const std::string& /*reason*/) { clients_.erase(id); });
  client.deadline = loop_.after(longest_visit, [this, id] { clients_.erase(id); });
}

void StatusServer::serve(int id, const Strings& request) {
  Client& client = clients_.at(id);
  if (request == Strings{"who"}) {
    client.stream->send(wire::frame(identity_));
    return;
  }
  if (request.size() == 3 && request[0] == "attach") {
    const int rank = integer_in("the rank", request[1], message::any_rank, std::numeric_limits<int>::max());
    sources_.attach(client.stream->release(), rank, /*may_go_far=*/request[2] == "anywhere");
    clients_.erase(id);
    return;
  }
  if (request.size() < 3 || request[0] != "status" || client.is_waiting)
    throw input_error("the request makes no sense");
  client.wants_json = request[1] == "json";
  client.wants_stacks = request[2] == "stacks";
  client.is_waiting = true;
  const Depth depth = client.wants_stacks ? Depth::stacks : Depth::states;
  const bool has_leader = sources_.ask_leader({id, depth});
  client.fallback = loop_.after(has_leader ? wait_for_leader : 0ms, [this, id, depth] {
    sources_.look_here(depth, [this, id](const JobSnapshot& job) { reply(id, job); });
  });
}

void StatusServer::reply(int id, const JobSnapshot& job) {
  const auto found = clients_.find(id);
  if (found == clients_.end() || !found->second.is_waiting) return;
  Client& client = found->second;
  client.is_waiting = false;
  client.fallback.reset();
  const std::string text =
      client.wants_json ? status_json(job, client.wants_stacks).dump(2) + '\n' : status_text(job, client.wants_stacks);
  client.stream->send(wire::frame(Strings{text}));
}

}  // namespace muster
