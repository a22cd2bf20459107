#pragma once

#include "base/files.hpp"
#include "train/lanes.hpp"

namespace muster::train {

struct Rows {
  std::vector<float> features;  // row-major
  std::vector<float> labels;    // class numbers
};

/// One rank's share of a data set.
struct Dataset {
  int features = 0;
  int classes = 0;
  float scale = 1;  // what the stored values were multiplied by
  Lanes lanes;
  Rows training;  // in the order of lanes.own_rows()
  Rows held_out;
  int held_out_rows = 0;    // on all ranks together
  bool split_off = false;   // there were no test files, so every tenth row is held out
  std::string fingerprint;  // of the whole data set
};

struct Share {
  int rank = 0;
  int world_size = 1;
  int batch_size = 1;
  std::uint64_t seed = 0;
};

/// Reads IDX files named as MNIST's are. `data` is their folder, or the training images. Throws an input error.
Dataset load_idx_dataset(const fs::path& data, const Share& share);

}  // namespace muster::train
