// The API of a program that runs as a worker of a Muster job.
#pragma once

#include "muster/device.hpp"
#include "muster/topology.hpp"

namespace muster {

enum class DeviceChoice : std::uint8_t { automatic, cpu, cuda };

/// This process's place in its job. A process has one at most. Every function throws an Error on failure.
class Worker {
 public:
  /// Whether a replica started this process. If not, no Worker can be made.
  static bool available();

  Worker();
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  ~Worker();

  [[nodiscard]] const Topology& topology() const;
  /// -1 on a replica that is no trainer. Such a worker takes part in no collective.
  [[nodiscard]] int rank() const;
  [[nodiscard]] int world_size() const;
  /// Among the workers on its node.
  [[nodiscard]] int local_rank() const;
  /// 0 at first, and one more each time that the job starts its workers again.
  [[nodiscard]] int attempt() const;
  /// Whether this worker's output ends up on a terminal.
  [[nodiscard]] bool on_terminal() const;

  /// Every rank's `bytes`, by rank. For small things: it goes through the leader.
  Strings all_gather(const std::string& bytes);

  /// Every rank must call it, once. `automatic` means CUDA if a GPU is visible, and then fails if that cannot be used.
  Device open_device(DeviceChoice choice);

  void report_metrics(std::int64_t step, const std::map<std::string, double>& metrics);

  /// From now on a signal to stop the job is noted instead of ending the process, so that it can save its work.
  /// If the job is being stopped for a failure, the process still ends at once: its peers may be gone.
  void catch_stop_signals();
  /// The signal that was noted, or 0.
  static int stop_signal();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace muster
