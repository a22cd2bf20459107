#pragma once

#include "base/files.hpp"
#include "base/time.hpp"
#include "muster/worker.hpp"

namespace muster::train {

struct Settings {
  std::string data;
  std::string output;          // "" for the platform's
  std::string checkpoint_dir;  // likewise
  std::vector<int> hidden = {512, 256};
  int epochs = 3;
  int batch_size = 256;  // over all ranks
  double learning_rate = 1e-3;
  int seed = 0;
  DeviceChoice device = DeviceChoice::automatic;
  Duration checkpoint_every = 1min;
};

struct Paths {
  fs::path data;
  fs::path output;
  fs::path checkpoints;
};

/// Applies the platform's folders and mounts. Throws an input error for a URI that is not mounted.
Paths resolve_paths(const Settings& settings, const Topology& topology);

}  // namespace muster::train
