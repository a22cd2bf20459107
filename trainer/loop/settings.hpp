#pragma once

#include "base/time.hpp"
#include "muster/worker.hpp"
#include "trainer/features/dataset.hpp"
#include "trainer/loop/schedule.hpp"

namespace muster::train {

struct Settings {
  DataOptions data;            // its paths may be URIs, the names of the platform's inputs, or "" for those
  std::string output;          // "" for the platform's
  std::string checkpoint_dir;  // likewise
  std::vector<int> hidden = {512, 256};
  int epochs = 3;
  int batch_size = 256;  // over all ranks
  Schedule schedule;     // without its total
  int patience = 0;      // epochs without a better held-out loss; 0 never stops early
  int seed = 0;
  DeviceChoice device = DeviceChoice::automatic;
  backend::Precision precision = backend::Precision::fp32;
  Duration checkpoint_every = 1min;

  /// All but the data that decides the result, by option. Ranks, and a run and its checkpoint, must agree on it.
  [[nodiscard]] StringMap identity() const;
};

/// `settings` with the platform's inputs, folders and mounts applied. Throws for a URI that is not mounted.
Settings with_real_paths(Settings settings, const Topology& topology);

}  // namespace muster::train
