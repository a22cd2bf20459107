#include "mpi_host/pmi1_server.hpp"

#include "base/environment.hpp"
#include "base/socket_pair.hpp"
#include "topology/channel.hpp"

namespace muster {
namespace {

constexpr std::size_t longest_line = 65536;
// A request is one line of words, such as "cmd=put kvsname=world key=address-3 value=0a4d0001".
// "cmd=put kvsname=w key=k value=v"
StringMap parse_request(std::string_view line) {
  StringMap request;
  for (const std::string& word : split(line, " ")) {
    const auto equals = word.find('=');
    if (equals != std::string::npos) request[word.substr(0, equals)] = word.substr(equals + 1);
  }
  return request;
}

}  // namespace

Pmi1Server::Pmi1Server(const MpiHostContext& context)
    : context_(context), store_{{"PMI_process_mapping", process_mapping(context.roster.node_sizes)}} {}

// Each run of equal nodes is written as (first node, number of nodes, ranks on each). Nodes of 4, 4 and 2 ranks give
// "(vector,(0,2,4),(2,1,2))".
std::string Pmi1Server::process_mapping(const std::vector<int>& node_sizes) {
  std::string mapping = "(vector";
  std::size_t first = 0;
  while (first < node_sizes.size()) {
    std::size_t end = first;
    while (end < node_sizes.size() && node_sizes[end] == node_sizes[first]) ++end;
    mapping += cat(",(", first, ',', end - first, ',', node_sizes[first], ')');
    first = end;
  }
  return mapping + ")";
}

Fd Pmi1Server::connect(int rank) {
  SocketPair sockets;
  const auto consume = [this, rank](std::string_view& received) { serve_request(rank, received); };
  // The supervisor notices a worker's end by its exit, so the closing of its socket needs no handling.
  const auto ignore_closing = [](const std::string& /*reason*/) {};
  workers_[rank] = std::make_unique<Stream>(context_.loop, std::move(sockets.ours), consume, ignore_closing);
  return std::move(sockets.theirs);
}

void Pmi1Server::serve_request(int rank, std::string_view& received) {
  const auto end = received.find('\n');
  if (end == std::string_view::npos) {
    if (received.size() > longest_line) throw input_error("a PMI request is too long");
    return;
  }
  const StringMap request = parse_request(received.substr(0, end));
  const std::string reply = answer(rank, request);
  received.remove_prefix(end + 1);
  if (!reply.empty()) workers_.at(rank)->send(cat("cmd=", reply, '\n'));
}

std::string Pmi1Server::answer(int rank, const StringMap& request) {
  const std::string& command = value_of(request, "cmd");
  const std::string& key = value_of(request, "key");
  if (command == "get_maxes") return "maxes kvsname_max=256 keylen_max=64 vallen_max=1024 rc=0";
  if (command == "get_appnum") return "appnum appnum=0 rc=0";
  if (command == "get_my_kvsname") return cat("my_kvsname kvsname=", context_.world_name, " rc=0");
  if (command == "get_universe_size") return cat("universe_size size=", context_.roster.world_size(), " rc=0");
  if (command == "get") {
    if (!store_.contains(key)) return "get_result rc=-1 msg=key_not_found value=unknown";
    return "get_result rc=0 msg=success value=" + store_.at(key);
  }
  if (command == "put") {
    const std::string& value = value_of(request, "value");
    store_[key] = value;
    unpublished_[key] = value;
    return "put_result rc=0 msg=success";
  }
  if (command == "init") {
    context_.connected(rank);
    const int result = value_of(request, "pmi_version") == "1" ? 0 : -1;
    return cat("response_to_init pmi_version=1 pmi_subversion=1 rc=", result);
  }
  if (command == "finalize") {
    context_.finalized(rank);
    return "finalize_ack rc=0";
  }
  if (command == "barrier_in") {
    enter_barrier();
    return "";
  }
  if (command == "abort") {
    const auto status = parse_integer(value_of(request, "exitcode")).value_or(exit_status::failure);
    context_.aborted(rank, static_cast<int>(status));
    return "";
  }
  return cat(command, "_result rc=-1 msg=not_supported");
}

// PMI promises that what any rank put before a barrier can be read by every rank after it. So once all of this
// replica's workers have arrived, the replicas exchange their new entries, and only then are the workers released.
void Pmi1Server::enter_barrier() {
  ++in_barrier_;
  if (in_barrier_ < context_.member.workers) return;
  in_barrier_ = 0;
  const std::string new_entries = wire::encode(channel::flatten(unpublished_));
  unpublished_.clear();
  const std::string barrier_name = cat("pmi/", barriers_);
  ++barriers_;
  context_.all_gather(barrier_name, {}, new_entries, [this](const Strings& parts) { leave_barrier(parts); });
}

void Pmi1Server::leave_barrier(const Strings& entries_by_replica) {
  for (const std::string& encoded : entries_by_replica) {
    const StringMap entries = channel::unflatten(wire::decode<Strings>(encoded));
    for (const auto& [key, value] : entries) store_[key] = value;
  }
  for (const auto& [rank, stream] : workers_) stream->send("cmd=barrier_out rc=0\n");
}

}  // namespace muster
