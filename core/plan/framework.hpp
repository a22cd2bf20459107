// All that core knows of a training framework. The values are made in frameworks/, and the command line hands one over.
#pragma once

#include "diagnose/checkup.hpp"
#include "diagnose/known_errors.hpp"
#include "plan/plan.hpp"

namespace muster {

using Planner = Plan (*)(const PlanInput& input);

/// A program that starts workers itself, and so must run only once on each node.
struct Launcher {
  std::string name;
  bool spans_nodes = false;  // Its copies on several nodes can be made into one job.
  bool starts_mpi = false;
  Planner plan = nullptr;
};

/// The launcher that a command runs, if any.
using LauncherFinder = std::optional<Launcher> (*)(const Strings& command);

struct Framework {
  std::string name;
  /// Names for the free ports that each replica offers, besides one for each worker.
  Strings ports;

  /// For a replica in the roster: a trainer, or a parameter server if `uses_servers`.
  Planner plan = nullptr;
  /// For one that nobody waits for, such as an evaluator.
  Planner plan_outside_roster = nullptr;
  LauncherFinder find_launcher = nullptr;

  bool worker_per_gpu = true;  // Otherwise a node has one worker, unless --procs-per-node says so.
  bool divides_gpus = false;   // A worker takes several GPUs if there are enough.
  bool uses_servers = false;   // Parameter servers are awaited, and run the command.
  bool has_driver = false;     // The leader's worker alone decides a stage.
  bool uses_mpi = false;       // The MPI world is hosted before the workers start.

  /// What its errors mean.
  std::vector<KnownError> errors;
  /// What a worker says when it fails only because a peer has.
  Strings victim_signs;
  /// Of the packages in the image.
  std::vector<PackageCheck> checks;
};

/// How many workers a replica offers to the rendezvous. A `procs_per_node` of 0 means that it was not given.
int workers_to_offer(const Framework& framework, const Topology& topology, const std::vector<Strings>& stages,
                     int procs_per_node, int gpus);

}  // namespace muster
