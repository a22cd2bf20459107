#pragma once

#include <memory>

#include "topology/snapshot.hpp"
#include "watch/ranks.hpp"
#include "watch/waiting_calls.hpp"

namespace muster {

/// What a replica's looks at its workers need to know. Threads keep copies, since they may outlive the round.
struct WatchSettings {
  std::vector<WatchedCopy> copies;
  fs::path workers_folder;
  WaitSigns signs;
  std::optional<Endpoint> nccl_monitor;
};

/// Reads each rank's stack a few times a second at first, and later once, on a thread of its own. That tells how long
/// a rank has stood still, and how much of its time it waits for the others.
class Sampler {
 public:
  struct History {
    std::size_t copy = 0;
    bool is_launched = false;
    pid_t pid = 0;
    Stack stack;  // The last one.
    Clock::time_point still_since;
    Pace overall;
    Pace recent;
  };

  explicit Sampler(WatchSettings settings);
  Sampler(const Sampler&) = delete;
  Sampler& operator=(const Sampler&) = delete;
  ~Sampler();

  /// By rank, also of those that have ended.
  [[nodiscard]] std::map<int, History> histories() const;

 private:
  struct Shared;
  class Loop;

  std::shared_ptr<Shared> shared_;
};

}  // namespace muster
