#pragma once

#include <mpi.h>

#include <chrono>
#include <vector>

#include "backend.hpp"

namespace muster::backend::cpu {

/// Collectives by Open MPI, in the world that the replica hosts. A world of one never starts MPI.
/// These calls have no deadline of their own: the replica ends a worker whose peer has failed or fallen silent.
class MpiCollectives {
 public:
  explicit MpiCollectives(const Options& options)
      : rank_(options.rank),
        size_(options.world_size),
        has_threads_(options.threads > 1),
        timeout_(options.timeout_ms) {}

  [[nodiscard]] int rank() const { return rank_; }
  [[nodiscard]] int size() const { return size_; }
  /// It is false for a world of one.
  [[nodiscard]] bool is_on_one_machine() const { return is_on_one_machine_; }

  static void make_id(MeetingId* /*id*/) {}  // MPI meets through the environment.
  void connect(const MeetingId* id);
  static void disconnect() {}  // MPI is finalised when the process exits.

  void all_reduce(float* data, std::size_t count) const;
  /// `data` has `shard` values for each rank. This rank's part is replaced by its sum over all ranks.
  void reduce_scatter(float* data, std::size_t shard);
  void all_gather(float* data, std::size_t shard) const;
  void all_gather_bytes(void* data, std::size_t shard) const;
  void broadcast(float* data, std::size_t count) const;
  void barrier() const;

 private:
  int rank_;
  int size_;
  bool has_threads_;
  bool is_on_one_machine_ = false;
  std::chrono::milliseconds timeout_;
  // A copy of the world, so that a program that uses MPI itself keeps its messages and its error handler.
  MPI_Comm world_ = MPI_COMM_NULL;
  std::vector<float> received_;
};

}  // namespace muster::backend::cpu
