#pragma once

#include <span>

#include "trainer/features/encoding.hpp"
#include "trainer/features/lanes.hpp"
#include "trainer/tables/reader.hpp"

namespace muster::train {

/// Rows of one width. They are kept in chunks, so that growing never copies them, and so that they can be freed one
/// chunk at a time while they move to the device.
struct Rows {
  std::size_t width = 0;
  std::size_t count = 0;
  std::vector<std::vector<float>> chunks;

  /// Appends a row of zeros, and returns it.
  std::span<float> add();
  /// At most that many, from all over, in a seeded random order.
  [[nodiscard]] std::vector<std::span<const float>> sample(std::size_t most) const;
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

/// The defaults of a release. A checkpoint goes on with those that its run began with.
enum class Recipe : std::uint8_t { first = 1, second = 2 };

struct DataOptions {
  fs::path data;
  fs::path validation;
  double holdout = 0.1;  // the share of `data` that is held out if there is no `validation`
  std::string label;
  Task task = Task::automatic;
  Strings drop;
  Strings categorical;
  Strings not_missing;  // texts such as NA that are values
  int max_categories = 100;
  tables::ReadOptions reading;
  ModelKind model = ModelKind::mlp;
  Recipe recipe = Recipe::second;
};

/// What decides which rows a rank keeps.
struct Share {
  int rank = 0;
  int world_size = 1;
  int batch_size = 1;
  std::uint64_t seed = 0;
};

/// Every rank reads all the files, once, so all arrive at the same encoding and the same errors without talking.
/// Throws an input error.
Dataset load_dataset(const DataOptions& options, const Share& share);

/// Decides, row by row, which rows are held out and which rank keeps each.
class RowSplitter {
 public:
  RowSplitter(Dataset& dataset, const Share& share, double holdout);

  struct Placement {
    bool held_out;
    std::span<float> values;  // for the caller to fill in; empty if another rank keeps the row
  };
  /// Every rank must call this for every row, in the same order.
  Placement place(bool from_validation);

 private:
  bool holds_out_next_row();

  Dataset& dataset_;
  Share share_;
  double holdout_;
  std::int64_t row_ = 0;
  std::int64_t strata_ = 0;   // how many have been begun
  std::int64_t chosen_ = -1;  // the row to hold out of the latest stratum
};

// The two kinds of data. Each fills in a data set that has only its lanes.
void read_idx_files(const DataOptions& options, const Share& share, Dataset& dataset);
void read_tables(const DataOptions& options, const Share& share, Dataset& dataset);

}  // namespace muster::train
