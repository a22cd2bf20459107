// A made-up scheduler that starts one process on each host, with ACME_HOSTS=a:7000,b:7000 and ACME_INDEX=1.
#include <muster/plugin.hpp>

namespace {

using namespace muster;

struct Acme {
  static constexpr const char* name = "acme";
  static constexpr const char* summary = "The Acme scheduler";

  static int score(const kit::Host& host) { return host.has("ACME_HOSTS") ? MUSTER_SCORE_MATCH : MUSTER_SCORE_DECLINE; }

  static Topology describe(const kit::Host& host) {
    const Strings hosts = split(host.env("ACME_HOSTS"), ",");
    if (hosts.empty()) throw input_error("ACME_HOSTS is empty; expected HOST:PORT,HOST:PORT...");
    Topology topology;
    topology.counts.trainer = static_cast<int>(hosts.size());
    topology.replica.index = integer_in("ACME_INDEX", host.env("ACME_INDEX"), 0, topology.counts.trainer - 1);
    topology.leader = parse_endpoint("ACME_HOSTS", hosts.front());
    topology.habits.grace_seconds = 60;
    return topology;
  }

  static std::vector<kit::EmulatedReplica> emulate(const kit::JobShape& shape) {
    if (shape.counts() != Counts{shape.nodes})
      throw usage_error("Acme starts one trainer on each node, and nothing else");
    std::vector<kit::EmulatedReplica> replicas;
    for (const Replica replica : shape.replicas()) {
      const StringMap env = {{"ACME_HOSTS", join(shape.addresses_of(Role::trainer), ",")},
                             {"ACME_INDEX", cat(replica.index)}};
      replicas.push_back({.name = cat("acme-", replica.index), .machine = replica.index, .env = env});
    }
    return replicas;
  }
};

}  // namespace

MUSTER_PLUGIN(Acme)
