#pragma once

#include "backend.hpp"

namespace muster::backend::cpu {

/// Collectives by Open MPI, in the world that the replica hosts. A world of one never starts MPI.
/// These calls have no deadline of their own: the replica ends a worker whose peer has failed or fallen silent.
class MpiCollectives {
 public:
  explicit MpiCollectives(const Options& options) : rank_(options.rank), size_(options.world_size) {}

  static void make_id(MeetingId* /*id*/) {}  // MPI meets through the environment.
  void connect(const MeetingId* id);
  void disconnect();

  void all_reduce(float* data, std::size_t count) const;
  void reduce_scatter(const float* data, float* out, std::size_t shard) const;
  void all_gather(float* data, std::size_t shard) const;
  void broadcast(float* data, std::size_t count) const;

 private:
  int rank_;
  int size_;
  bool started_mpi_ = false;
};

}  // namespace muster::backend::cpu
