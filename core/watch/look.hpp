#pragma once

#include "watch/sampler.hpp"

namespace muster {

/// One rank as /proc, its memory and its hook show it.
struct Sighting {
  std::size_t copy = 0;
  WorkerSnapshot worker;
  bool has_left_script = false;  // Its Python is shutting down.
  bool is_gone = false;          // This is from an earlier look.
};

struct Look {
  std::vector<Sighting> ranks;
  std::vector<MonitoredProcess> monitored;
};

/// Takes a moment for Depth::evidence, and may wait for a worker's disk at any depth. So it is not for the event loop.
Look take_look(const WatchSettings& settings, Depth depth, const std::map<int, Sampler::History>& histories);

}  // namespace muster
