// How reports speak of workers and of where they are.
#pragma once

#include "topology/snapshot.hpp"

namespace muster {

using Workers = std::vector<const WorkerSnapshot*>;

/// Those that have a rank, in order.
std::vector<int> ranks_of(const Workers& workers);

/// Such as "rank 3", "ranks 0-4 and 6" or "node 2". A long list is cut short.
std::string names_of(const Workers& workers);

/// `one` for a single worker, else `several`, as in verb(workers, "waits", "wait").
const char* verb(const Workers& workers, const char* one, const char* several);

/// Such as "at train.py:88 in step", "stopped" or "sleeping in pipe_read".
std::string place_of(const WorkerSnapshot& worker);

const char* state_name(WorkerSnapshot::State state);

/// Such as "45s", "10m" or "3h".
std::string rough_duration(Duration duration);

/// The largest group comes first.
std::vector<StackGroup> fold_stacks(const std::vector<WorkerSnapshot>& workers);

}  // namespace muster
