#pragma once

#include "io/event_loop.hpp"
#include "topology/roster.hpp"

namespace muster {

/// Gathers `bytes` from the trainers in `parties` (all, if it is empty), and calls back with them in that order.
using AllGather = std::function<void(const std::string& key, std::vector<int> parties, std::string bytes,
                                     std::function<void(const Strings&)> done)>;

/// What the PMIx and PMI-1 servers of one round work with. Its functions are called on the loop.
struct MpiHostContext {
  EventLoop& loop;
  const Roster& roster;
  const Member& member;
  std::string world_name;
  AllGather all_gather;
  std::function<void(int rank)> connected;
  std::function<void(int rank)> finalized;
  std::function<void(int rank, int status)> aborted;
};

}  // namespace muster
