#pragma once

#include <set>
#include <utility>

#include "topology/snapshot.hpp"
#include "watch/ranks.hpp"
#include "watch/waiting_calls.hpp"
#include "watch/watcher.hpp"

namespace muster {

/// What a replica's looks at its workers need to know. Threads keep copies, since they may outlive the round.
struct WatchSettings {
  std::vector<WatchedCopy> copies;
  fs::path workers_folder;
  WaitSigns signs;
  std::optional<Endpoint> nccl_monitor;
};

/// Reads each rank's stack a few times a second at first, and later once, on a thread of its own. That tells how long
/// a rank has stood still, how much of its time it waits for the others, and when its collectives complete.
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

  struct Findings {
    std::map<int, History> histories;
    std::set<std::size_t> copies_with_collectives;
    bool has_imported = false;
  };

  explicit Sampler(WatchSettings settings);

  /// By rank, also of those that have ended.
  [[nodiscard]] std::map<int, History> histories() const {
    return watcher_.read([](const Findings& findings) { return findings.histories; });
  }
  /// The copies of the command in which a collective has completed since the last call.
  std::set<std::size_t> take_copies_with_collectives() {
    return watcher_.read([](Findings& findings) { return std::exchange(findings.copies_with_collectives, {}); });
  }
  /// Whether a rank has come to import another module since then.
  bool take_imports() {
    return watcher_.read([](Findings& findings) { return std::exchange(findings.has_imported, false); });
  }

 private:
  class Loop;

  Watcher<Findings> watcher_;
};

}  // namespace muster
