// A job's workers at one moment, as a plain value. `muster status`, the hang report and the failure file are views of
// it.
#pragma once

#include "base/time.hpp"
#include "topology/outcome.hpp"
#include "topology/roster.hpp"

namespace muster {

/// How much to find out. None of it signals or pauses a worker.
enum class Depth : std::uint8_t {
  states,
  stacks,
  evidence,  // Also collective counts and errors, and a second look that tells stuck from slow.
};

/// How far a rank has come in one group of ranks. A group's collectives are numbered from 1.
struct GroupProgress {
  std::string group;           // Its name, which is the same on all of its ranks.
  std::int64_t entered = 0;    // The last that the rank has begun.
  std::int64_t waits_in = 0;   // The first that has not finished, or 0. The rest is about that one.
  std::string operation;       // Such as "all-reduce".
  std::string sizes;           // Of its tensors, where all ranks must agree on them.
  bool has_precedent = false;  // The group has finished such a collective before.
  Duration waited{};
  Duration timeout{};  // 0 if it is not known.

  static auto fields(auto& self) {
    return std::tie(self.group, self.entered, self.waits_in, self.operation, self.sizes, self.has_precedent,
                    self.waited, self.timeout);
  }
};

/// What tells a slow rank from the others.
struct Pace {
  int rank = -1;
  double seconds_per_step = 0;  // 0 if it is not known.
  int samples = 0;              // Of its stack.
  double waiting_share = 0;     // Of the time that those cover, how much it spent waiting for other ranks.

  static auto fields(auto& self) {
    return std::tie(self.rank, self.seconds_per_step, self.samples, self.waiting_share);
  }
};

/// What a rank's processes use together. What is not known is negative.
struct Usage {
  std::int64_t memory_bytes = -1;
  double cpu_share = -1;  // 1 is a whole core.
  double gpu_share = -1;  // These two are of its whole GPU.
  std::int64_t gpu_memory_bytes = -1;

  static auto fields(auto& self) {
    return std::tie(self.memory_bytes, self.cpu_share, self.gpu_share, self.gpu_memory_bytes);
  }
};

/// Of a container, or of a machine where nothing else sets a limit. Page cache is left out.
struct MemoryUse {
  std::int64_t used = 0;
  std::int64_t limit = 0;
  bool is_killed_whole = false;  // If memory runs out, the kernel kills all of its processes.

  [[nodiscard]] bool is_nearly_full() const { return limit > 0 && used >= limit / 10 * 9; }
  static auto fields(auto& self) { return std::tie(self.used, self.limit, self.is_killed_whole); }
};

struct WorkerSnapshot {
  enum class State : std::uint8_t {
    running,
    sleeping,
    blocked,  // In the kernel, and deaf to signals.
    stopped,  // By a signal or a debugger.
    failing,  // An exception has ended its program, but its process is still there.
    finished,
    failed,
    unreachable,  // Its replica has not answered.
  };

  int rank = -1;  // -1 for a launcher whose workers are not known.
  int node = 0;
  std::string replica;
  std::string host;
  int pid = 0;
  State state = State::unreachable;
  std::string kernel_wait;  // Such as "pipe_read".
  bool is_launched = false;

  bool has_step = false;
  std::int64_t step = 0;
  Duration since_progress = -1ms;  // Negative before its first.
  Pace pace;
  Usage usage;
  Duration idle_for{};  // For how long it has neither computed nor moved data.

  // From Depth::stacks on.
  Stack stack;
  std::string helper;             // If the stack is a child's or another thread's: such as "a data loader's process".
  bool is_waiting = false;        // The stack ends in a call that waits for other ranks.
  bool is_in_collective = false;  // That call does nothing else, as a backward pass may.
  bool is_exiting = false;        // Its script has ended, and Python waits for its threads.
  Duration still_for{};           // How long the stack has been seen unchanged.

  // With Depth::evidence.
  bool is_moving = false;
  std::vector<GroupProgress> groups;
  Diagnosis error;
  std::string handled_exception;  // Its main thread is in an `except` or a `finally` for this one.

  [[nodiscard]] bool has_ended() const { return state == State::finished || state == State::failed; }
  static auto fields(auto& self) {
    return std::tie(self.rank, self.node, self.replica, self.host, self.pid, self.state, self.kernel_wait,
                    self.is_launched, self.has_step, self.step, self.since_progress, self.pace, self.stack, self.helper,
                    self.is_waiting, self.still_for, self.is_moving, self.groups, self.error, self.usage, self.idle_for,
                    self.is_in_collective, self.is_exiting, self.handled_exception);
  }
};

/// What NCCL's own monitor says of one process in one communicator. It covers the whole job.
struct MonitoredProcess {
  std::string address;
  int pid = 0;
  GroupProgress progress;
  static auto fields(auto& self) { return std::tie(self.address, self.pid, self.progress); }
};

struct ReplicaSnapshot {
  std::vector<WorkerSnapshot> workers;
  std::vector<MonitoredProcess> monitored;
  static auto fields(auto& self) { return std::tie(self.workers, self.monitored); }
};

struct JobSnapshot {
  Round round;
  std::string phase;  // "gathering", "running" or "ending"; "unknown" if the leader has not answered.
  std::string note;   // Such as who is still missing.
  std::vector<WorkerSnapshot> workers;
  static auto fields(auto& self) { return std::tie(self.round, self.phase, self.note, self.workers); }
};

}  // namespace muster
