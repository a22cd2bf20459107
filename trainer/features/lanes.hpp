#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

namespace muster::train {

/// Decides which rows each step uses. The choice does not depend on the world size, so any number of ranks trains the
/// same model. Nor does it need the number of rows in advance, so a rank can discard the others' rows as it reads.
///
/// There is a lane for each position in the batch. Rows are dealt to the lanes like cards, one round at a time. Each
/// round starts at a seeded lane, so that a pattern in the file cannot line up with the lanes. A rank owns a range of
/// lanes, and keeps only their rows. With 10 rows, a batch size of 4 and 2 ranks, the deal might be:
///
///                 rank 0              rank 1
///                 lane 0    lane 1    lane 2    lane 3
///      round 0    row 3     row 0     row 1     row 2       This round started at lane 1,
///      round 1    row 6     row 7     row 4     row 5       this one at lane 2,
///      round 2    row 9                         row 8       and this one at lane 3.
///
/// Each epoch shuffles every lane by itself, and step i then takes the i-th row of every lane. Lanes that are one row
/// short, here 1 and 2, sit out the epoch's last step.
class Lanes {
 public:
  Lanes(int batch_size, std::uint64_t seed, int rank, int world_size);

  /// Deals the next training row, and returns whether this rank is to keep it.
  bool deal();

  [[nodiscard]] std::uint64_t seed() const { return seed_; }
  [[nodiscard]] int rows() const { return rows_; }
  [[nodiscard]] int batch_size() const { return std::min(lanes_, rows_); }
  [[nodiscard]] int steps_per_epoch() const { return (rows_ + lanes_ - 1) / lanes_; }
  /// The number of steps of an epoch in which every lane has a row.
  [[nodiscard]] int full_steps() const { return rows_ / lanes_; }
  [[nodiscard]] int own_lanes() const { return end_ - first_; }
  [[nodiscard]] int own_rows() const { return own_rows_; }
  [[nodiscard]] int own_rows_in(int step) const {
    if (step < full_steps()) return own_lanes();
    return own_rows_ - full_steps() * own_lanes();
  }

  /// The rows of an epoch, as positions among those that this rank kept. A step's rows begin at step * own_lanes().
  [[nodiscard]] std::vector<std::int32_t> order(int epoch) const;

 private:
  int lanes_;
  std::uint64_t seed_;
  int first_;  // This rank owns the lanes from first_ up to end_.
  int end_;
  int rows_ = 0;
  int own_rows_ = 0;
  int next_lane_ = 0;
  std::vector<std::int32_t> dealt_;  // positions by round and own lane; -1 where the last round had no row
};

}  // namespace muster::train
