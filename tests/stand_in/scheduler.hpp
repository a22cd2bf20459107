// The GPU's queue. Work is put off for as long as possible, and then runs in a random order that its dependencies
// allow. So a missing wait changes the result here, where a real GPU would nearly always forgive it.
#pragma once

#include <functional>
#include <memory>
#include <vector>

namespace stand_in {

struct Task;
using Tasks = std::vector<std::shared_ptr<Task>>;

/// Returns false if it is waiting for other ranks, and is then called again.
using Work = std::function<bool()>;

struct Task {
  Work work;
  Tasks dependencies;
  bool is_collective = false;
  bool is_done = false;
};

void submit(std::shared_ptr<Task> task);

bool are_done(const Tasks& tasks);

/// Runs work until `awaited` are done, or until something has to wait for other ranks.
void run_toward(const Tasks& awaited);

/// For a call that blocks until the GPU is idle. That has no deadline, so no collective may be queued.
void run_everything(const char* caller);

/// Forgets all queued work, as the end of an aborted job does.
void drop_everything();

}  // namespace stand_in
