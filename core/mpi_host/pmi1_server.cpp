#include "mpi_host/pmi1_server.hpp"

#include <sys/socket.h>

#include <array>

#include "base/environment.hpp"
#include "topology/channel.hpp"

namespace muster {
namespace {

constexpr std::size_t longest_line = 65536;

// "cmd=put kvsname=w key=k value=v"
StringMap parse_request(std::string_view line) {
  StringMap request;
  for (const std::string& word : split(line, " ")) {
    if (const auto equals = word.find('='); equals != std::string::npos)
      request[word.substr(0, equals)] = word.substr(equals + 1);
  }
  return request;
}

}  // namespace

Pmi1Server::Pmi1Server(const MpiHostContext& context)
    : context_(context), store_{{"PMI_process_mapping", process_mapping(context.roster.node_sizes)}} {}

std::string Pmi1Server::process_mapping(const std::vector<int>& node_sizes) {
  // Runs of equal nodes, each as (first node, nodes, ranks on each).
  std::string mapping = "(vector";
  for (std::size_t first = 0, end = 0; first < node_sizes.size(); first = end) {
    while (end < node_sizes.size() && node_sizes[end] == node_sizes[first]) ++end;
    mapping += cat(",(", first, ',', end - first, ',', node_sizes[first], ')');
  }
  return mapping + ")";
}

Fd Pmi1Server::connect(int rank) {
  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
    throw failure("cannot create a socket: ", errno_text());
  const auto consume = [this, rank](std::string_view& received) {
    const auto end = received.find('\n');
    if (end == std::string_view::npos && received.size() > longest_line) throw input_error("a PMI request is too long");
    if (end == std::string_view::npos) return;
    const std::string reply = answer(rank, parse_request(received.substr(0, end)));
    received.remove_prefix(end + 1);
    if (!reply.empty()) workers_.at(rank)->send(cat("cmd=", reply, '\n'));
  };
  workers_[rank] = std::make_unique<Stream>(context_.loop, Fd(ends[0]), consume, [](const std::string& /*reason*/) {});
  return Fd(ends[1]);
}

std::string Pmi1Server::answer(int rank, const StringMap& request) {
  const std::string& command = value_of(request, "cmd");
  const std::string& key = value_of(request, "key");
  if (command == "get_maxes") return "maxes kvsname_max=256 keylen_max=64 vallen_max=1024 rc=0";
  if (command == "get_appnum") return "appnum appnum=0 rc=0";
  if (command == "get_my_kvsname") return cat("my_kvsname kvsname=", context_.world_name, " rc=0");
  if (command == "get_universe_size") return cat("universe_size size=", context_.roster.world_size(), " rc=0");
  if (command == "get") {
    return store_.contains(key) ? "get_result rc=0 msg=success value=" + store_[key]
                                : "get_result rc=-1 msg=key_not_found value=unknown";
  }
  if (command == "put") {
    store_[key] = unpublished_[key] = value_of(request, "value");
    return "put_result rc=0 msg=success";
  }
  if (command == "init") {
    context_.connected(rank);
    return cat("response_to_init pmi_version=1 pmi_subversion=1 rc=", value_of(request, "pmi_version") == "1" ? 0 : -1);
  }
  if (command == "finalize") {
    context_.finalized(rank);
    return "finalize_ack rc=0";
  }
  if (command == "barrier_in") {
    enter_barrier();
  } else if (command == "abort") {
    context_.aborted(rank,
                     static_cast<int>(parse_integer(value_of(request, "exitcode")).value_or(exit_status::failure)));
  } else {
    return cat(command, "_result rc=-1 msg=not_supported");
  }
  return "";
}

void Pmi1Server::enter_barrier() {
  if (++in_barrier_ < context_.member.workers) return;
  in_barrier_ = 0;
  const std::string news = wire::encode(channel::flatten(std::exchange(unpublished_, {})));
  context_.all_gather(cat("pmi/", barriers_++), {}, news, [this](const Strings& parts) {
    for (const std::string& part : parts) {
      for (const auto& [key, value] : channel::unflatten(wire::decode<Strings>(part))) store_[key] = value;
    }
    for (const auto& [rank, stream] : workers_) stream->send("cmd=barrier_out rc=0\n");
  });
}

}  // namespace muster
