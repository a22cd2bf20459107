#pragma once

#include <cstdint>
#include <vector>

namespace muster::train {

/// Decides which rows each step uses, in a way that depends on neither the world size nor the number of rows to come.
///
/// Each run of batch-size rows is dealt to as many lanes, turned by a seeded amount, and each epoch shuffles each lane.
/// A step takes one row of every lane. A rank owns a range of lanes, and so needs only their rows. The short lanes sit
/// out an epoch's last step.
class Lanes {
 public:
  Lanes(int batch_size, std::uint64_t seed, int rank, int world_size);

  /// Deals the next training row, and returns whether this rank is to keep it.
  bool deal();

  [[nodiscard]] int rows() const { return rows_; }
  [[nodiscard]] int batch_size() const { return std::min(lanes_, rows_); }
  [[nodiscard]] int steps_per_epoch() const { return (rows_ + lanes_ - 1) / lanes_; }
  /// Those in which every lane has a row.
  [[nodiscard]] int full_steps() const { return rows_ / lanes_; }
  [[nodiscard]] int own_lanes() const { return end_ - first_; }
  [[nodiscard]] int own_rows() const { return own_rows_; }
  [[nodiscard]] int own_rows_in(int step) const {
    return step < full_steps() ? own_lanes() : own_rows_ - full_steps() * own_lanes();
  }

  /// Positions among the rows that this rank kept. A step's begin at step * own_lanes().
  [[nodiscard]] std::vector<std::int32_t> order(int epoch) const;

 private:
  int lanes_;
  std::uint64_t seed_;
  int first_;
  int end_;
  int rows_ = 0;
  int own_rows_ = 0;
  int next_lane_ = 0;
  std::vector<std::int32_t> dealt_;  // by run and own lane; -1 where the last run has no row
};

}  // namespace muster::train
