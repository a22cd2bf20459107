#pragma once

#include <span>

#include "trainer/features/encoding.hpp"
#include "trainer/features/lanes.hpp"
#include "trainer/tables/reader.hpp"

namespace muster::train {

/// Rows of one width, in chunks: growing never copies them, and they can be let go of bit by bit.
struct Rows {
  std::size_t width = 0;
  std::size_t count = 0;
  std::vector<std::vector<float>> chunks;

  std::span<float> add();
};

/// One rank's share of a data set.
struct Dataset {
  Encoding encoding;
  Lanes lanes;
  Rows training;  // in the order in which the lanes dealt them
  Rows held_out;
  int held_out_rows = 0;    // on all ranks together
  std::string fingerprint;  // of the whole data set
  Strings notes;            // what was detected and decided
};

enum class Task : std::uint8_t { automatic, classification, regression };

struct DataOptions {
  fs::path data;
  fs::path validation;   // if it is empty,
  double holdout = 0.1;  // this share of the data is held out
  std::string label;
  Task task = Task::automatic;
  Strings drop;
  Strings categorical;
  int max_categories = 100;
  tables::ReadOptions reading;
};

struct Share {
  int rank = 0;
  int world_size = 1;
  int batch_size = 1;
  std::uint64_t seed = 0;
};

/// Every rank reads all the files, once, so all arrive at the same encoding and the same errors without talking.
/// Throws an input error.
Dataset load_dataset(const DataOptions& options, const Share& share);

/// Decides, row by row, which are held out and which rank keeps them.
class Dealer {
 public:
  Dealer(Dataset& dataset, const Share& share, double holdout);

  struct Placement {
    bool held_out;
    std::span<float> values;  // empty if another rank keeps it
  };
  Placement place(bool from_validation);

 private:
  bool splits_off();

  Dataset& dataset_;
  Share share_;
  double holdout_;
  std::int64_t row_ = 0;
  std::int64_t strata_ = 0;
  std::int64_t chosen_ = -1;
};

// The two kinds of data. Each fills in a data set that has only its lanes.
void read_idx_files(const DataOptions& options, const Share& share, Dataset& dataset);
void read_tables(const DataOptions& options, const Share& share, Dataset& dataset);

}  // namespace muster::train
