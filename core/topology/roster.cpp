#include "topology/roster.hpp"

#include <numeric>

namespace muster {
namespace {

Member member_of(const Offer& offer) {
  return {.replica = offer.replica,
          .procs = offer.procs,
          .gpus = offer.gpus,
          .cores = offer.cores,
          .address = offer.address,
          .ports = offer.ports,
          .workers = offer.workers};
}

// Returns how many workers the node has.
int place_on_node(const std::vector<Member*>& members, int node, int first_rank) {
  int local_rank = 0;
  for (Member* member : members) {
    // Where the platform has started several replicas on a node, each of them stands for one worker.
    if (members.size() > 1) member->workers = 1;
    member->node = node;
    member->first_rank = first_rank + local_rank;
    member->first_local_rank = local_rank;
    local_rank += member->workers;
  }
  return local_rank;
}

}  // namespace

const Member* Roster::find(Replica replica) const {
  const std::vector<Member>& members = replica.is_trainer() ? trainers : servers;
  const auto found = std::ranges::lower_bound(members, replica, {}, &Member::replica);
  return found != members.end() && found->replica == replica ? &*found : nullptr;
}

int Roster::first_rank_on(int node) const { return std::accumulate(node_sizes.begin(), node_sizes.begin() + node, 0); }

int Roster::world_size() const { return first_rank_on(node_count()); }

int Roster::workers_on_cores_of(const Member& member) const {
  int workers = 0;
  for (const Member& other : trainers) {
    if (other.node == member.node && other.cores == member.cores) workers += other.workers;
  }
  return workers;
}

Roster make_roster(std::vector<Offer> offers, const StandIns& stand_ins) {
  std::ranges::sort(offers, {}, &Offer::replica);
  Roster roster;
  roster.trainers.reserve(offers.size());  // The pointers below must stay valid.
  std::map<std::pair<int, int>, std::vector<Member*>> trainers_by_node;
  for (const Offer& offer : offers) {
    if (offer.replica.is_trainer()) {
      roster.trainers.push_back(member_of(offer));
      roster.trainers.back().platforms_node = offer.node;
      const int place = stand_ins.contains(offer.node) ? stand_ins.at(offer.node) : offer.node;
      trainers_by_node[{place, offer.node}].push_back(&roster.trainers.back());
    } else {
      roster.servers.push_back(member_of(offer));
    }
  }

  int next_rank = 0;
  for (const auto& [place, members] : trainers_by_node) {
    const int workers = place_on_node(members, roster.node_count(), next_rank);
    roster.node_sizes.push_back(workers);
    next_rank += workers;
  }
  return roster;
}

}  // namespace muster
