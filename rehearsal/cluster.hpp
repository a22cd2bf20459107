// From a job's shape to the commands that stand in for its containers.
#pragma once

#include <memory>

#include "base/scratch_folder.hpp"
#include "muster/kit/job_file.hpp"
#include "platform/platforms.hpp"
#include "process/spawn.hpp"

namespace muster {

constexpr int max_emulated_replicas = 1024;

/// Where isolated nodes reach the emulator. Like their own addresses, it exists only inside its namespaces.
constexpr const char* gateway_address = "10.77.255.254";

struct ClusterRequest {
  std::string platform;
  kit::JobFile job;
  std::string storage;
  bool outputs_in_storage = false;  // no job file names the output folders, so the plugin is to choose them
  std::string trial;
  bool isolated = false;
};

struct Container {
  std::string name;
  int machine = 0;
  Replica replica;
  Command command;
  bool is_init = false;  // the platform runs it as PID 1
};

/// An emulated machine. All but its address matters only if the nodes are isolated.
struct Machine {
  std::string address;
  std::string host_name;
  std::string service_name;  // the name that the platform advertises, if it is not the host's
  Strings service_ports;     // those that the name forwards
};

struct Cluster {
  std::vector<Container> containers;
  std::vector<Machine> machines;
  std::vector<int> ports;  // those that the plugin was offered
  Habits habits;
  Strings notes;
  bool isolated = false;
  std::shared_ptr<const ScratchFolder> scratch;
  fs::path storage;
  std::set<fs::path> folders;               // those that the platform makes before the replicas start
  std::optional<Endpoint> tracking_server;  // where a trial expects MLflow
  fs::path reports;                         // where a trial's metrics end up
};

/// Asks the platform's plugin for the environments, and shares this machine's cores and GPUs among the nodes.
Cluster build_cluster(const Plugin& plugin, const ClusterRequest& request, const Environment& base);
/// Likewise, with what a container would not inherit taken out of `env`.
Cluster build_cluster(const Platforms& platforms, const ClusterRequest& request, const Environment& env);
/// For a job with stand-ins: its script alone, whose output has no label.
Cluster build_cluster_for_script(const Platforms& platforms, const kit::JobFile& job, const Environment& env);

}  // namespace muster
