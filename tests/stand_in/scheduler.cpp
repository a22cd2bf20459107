#include "scheduler.hpp"

#include <algorithm>
#include <list>
#include <random>

#include "memory.hpp"
#include "settings.hpp"

namespace stand_in {
namespace {

// Looking further ahead would cost time and find nothing: a task that far back depends on an earlier one.
constexpr int lookahead = 128;

std::list<std::shared_ptr<Task>> queued;

// A task that waits for other ranks keeps its turn. The order then depends on the seed alone, and not on their timing.
std::shared_ptr<Task> running;

std::size_t random_below(std::size_t count) {
  static std::seed_seq seed = {setting("STAND_IN_SEED").value_or(0), setting("MUSTER_RANK").value_or(0)};
  static std::mt19937 random(seed);
  return random() % count;
}

std::shared_ptr<Task> choose_ready_task() {
  Tasks ready;
  int seen = 0;
  for (auto task = queued.begin(); task != queued.end() && seen < lookahead; ++task, ++seen) {
    if (are_done((*task)->dependencies)) ready.push_back(*task);
  }
  return ready.at(random_below(ready.size()));
}

// The work goes too, since a collective's holds a reference to its communicator.
void retire(Task& task) {
  task.is_done = true;
  task.work = nullptr;
  task.dependencies.clear();
}

}  // namespace

void submit(std::shared_ptr<Task> task) { queued.push_back(std::move(task)); }

bool are_done(const Tasks& tasks) { return std::ranges::all_of(tasks, &Task::is_done); }

void run_toward(const Tasks& awaited) {
  const DeviceAccess access;
  while (!are_done(awaited)) {
    if (running == nullptr) running = choose_ready_task();
    if (!running->work()) return;
    retire(*running);
    queued.erase(std::ranges::find(queued, running));
    running = nullptr;
  }
}

void run_everything(const char* caller) {
  if (std::ranges::any_of(queued, &Task::is_collective))
    broken_rule(caller, " would wait for a collective without a deadline");
  run_toward({queued.begin(), queued.end()});
}

void drop_everything() {
  for (const auto& task : queued) retire(*task);
  queued.clear();
  running = nullptr;
}

}  // namespace stand_in
