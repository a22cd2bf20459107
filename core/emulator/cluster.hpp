// From a job's shape to the commands that stand in for its containers.
#pragma once

#include "platform/platforms.hpp"
#include "process/spawn.hpp"

namespace muster {

constexpr int max_emulated_replicas = 1024;

struct ClusterRequest {
  std::string platform;
  int nodes = 1;
  int replicas_per_node = 1;
  int ps = 0;
  int evaluators = 0;
  std::string distribution;
  std::string storage;
  Strings command;
};

struct Container {
  std::string name;
  int machine = 0;
  Replica replica;
  Command command;
};

struct Cluster {
  std::vector<Container> containers;
  int machines = 0;
  Habits habits;
  Strings notes;
};

/// Asks the platform's plugin for the environments, and shares this machine's cores and GPUs among the nodes.
Cluster build_cluster(const Platforms& platforms, const ClusterRequest& request, const Environment& env);

}  // namespace muster
