// The C boundary around libpmix, which is loaded only for jobs that use MPI.
#pragma once

#include <cstddef>

namespace muster::pmix {

extern "C" {

/// Called on libpmix's thread. None may block.
struct Events {
  void* context;
  /// A fence among `ranks`, or all if there are none. Pass `ticket` to finish_fence with every node's data, joined.
  void (*fence)(void* context, const int* ranks, std::size_t count, const char* data, std::size_t size, void* ticket);
  void (*aborted)(void* context, int rank, int status);
  void (*connected)(void* context, int rank);
  void (*finalized)(void* context, int rank);
};

struct World {
  const char* name;
  const char* folder;  // private to this node
  const int* node_sizes;
  int node_count;
  int node;
  Events events;
  /// Receives the NAME=VALUE settings of each rank on this node, before open() returns.
  void (*variable)(void* context, int rank, const char* setting);
};

struct Module {
  /// Starts this node's server. One world can be open at a time. Returns null, or the reason for a failure.
  const char* (*open)(const World* world);
  /// With null `data`, the fence fails.
  void (*finish_fence)(void* ticket, const char* data, std::size_t size);
  /// No event arrives after this returns.
  void (*close)();
};

__attribute__((visibility("default"))) const Module* muster_pmix_v1();
}

}  // namespace muster::pmix
