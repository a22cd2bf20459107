// All that core knows of a training framework. The values are made in frameworks/, and the command line hands one over.
#pragma once

#include "diagnose/checkup.hpp"
#include "diagnose/output_reading.hpp"
#include "plan/plan.hpp"
#include "process/signal_route.hpp"
#include "watch/waiting_calls.hpp"

namespace muster {

using Planner = Plan (*)(const PlanInput& input);

struct Framework {
  std::string name;
  /// Names for the free ports that each replica offers, besides one for each worker.
  Strings ports;

  /// For a replica in the roster: a trainer, or a parameter server if `uses_servers`.
  Planner plan = nullptr;
  /// For one that nobody waits for, such as an evaluator.
  Planner plan_outside_roster = nullptr;

  /// How the threads are named that serve a world's rendezvous. Only the leader's node should have one.
  Strings rendezvous_threads;

  bool worker_per_gpu = true;  // Otherwise a node has one worker, unless --procs-per-node says so.
  bool divides_gpus = false;   // A worker takes several GPUs if there are enough.
  bool uses_servers = false;   // Parameter servers are awaited, and run the command.
  bool has_driver = false;     // The leader's worker alone decides a stage.
  bool has_launchers = false;  // A task runner's recipe is likely to start one.
  bool uses_mpi = false;       // The MPI world is hosted before the workers start.

  /// The longest name that it gives a Unix socket, counted from the scratch folder.
  std::size_t longest_socket = 0;

  /// Where its services write logs that a failure should leave behind: a shell pattern, below the scratch folder.
  std::string service_logs;

  // Core reads these from ProgramKnowledge, which has every framework's.
  ErrorSigns errors;
  WaitSigns waits;
  std::vector<PackageCheck> checks;
};

/// What holds whichever framework a job was started for, since a program often uses others too.
struct ProgramKnowledge {
  /// For a command that starts its own workers.
  Planner plan_per_node = nullptr;
  /// The variables of a command that is no worker, such as one of --setup.
  Environment (*plain_environment)(const PlanInput& input) = nullptr;

  FactFinder read_command = nullptr;
  LauncherRecogniser recognise_launcher = nullptr;
  ProcessClassifier classify_process = nullptr;
  /// The script, module or executable that a command runs, and then its arguments.
  Strings (*find_program)(const Strings& command) = nullptr;
  /// The workers that a launcher's closing summary lists, the one that it blames first.
  std::vector<LaunchedFailure> (*read_launcher_summary)(const Strings& output) = nullptr;
  /// The signal that killed one of a launcher's workers, if the launcher has passed that on in a status of its own;
  /// else 0.
  int (*read_workers_signal)(const Strings& output, Exit launchers_exit) = nullptr;

  /// What the frameworks' errors mean.
  ErrorSigns errors;
  WaitSigns waits;
  /// Of the packages in the image.
  std::vector<PackageCheck> checks;
};

}  // namespace muster
