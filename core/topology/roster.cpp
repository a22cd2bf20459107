#include "topology/roster.hpp"

#include <numeric>

namespace muster {

int Roster::first_rank_on(int node) const { return std::accumulate(node_sizes.begin(), node_sizes.begin() + node, 0); }

int Roster::world_size() const { return first_rank_on(node_count()); }

void assign_ranks(Roster& roster) {
  std::map<int, std::vector<Member*>> nodes;
  for (Member& member : roster.trainers) nodes[member.node].push_back(&member);

  roster.node_sizes.clear();
  int rank = 0;
  for (const auto& [node, members] : nodes) {
    if (node != roster.node_count()) {
      throw input_error(members.front()->replica.name(), " is on node ", node, ", but no trainer is on node ",
                        roster.node_count());
    }
    int local_rank = 0;
    for (Member* member : members) {
      if (members.size() > 1) member->workers = 1;  // The platform has fanned out already.
      member->first_rank = rank + local_rank;
      member->first_local_rank = local_rank;
      local_rank += member->workers;
    }
    roster.node_sizes.push_back(local_rank);
    rank += local_rank;
  }
}

}  // namespace muster
