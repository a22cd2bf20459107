#pragma once

#include <cstdint>
#include <vector>

namespace muster::train {

/// Decides which rows each step uses, in a way that does not depend on the world size.
///
/// The rows are dealt by seed into batch-size lanes, and each epoch shuffles each lane. A step takes one row of every
/// lane. A rank owns a range of lanes, and so needs only their rows. The short lanes sit out an epoch's last step.
class Lanes {
 public:
  Lanes(int rows, int batch_size, std::uint64_t seed, int rank, int world_size);

  [[nodiscard]] int rows() const { return rows_; }
  [[nodiscard]] int batch_size() const { return lanes_; }
  [[nodiscard]] int steps_per_epoch() const { return (rows_ + lanes_ - 1) / lanes_; }
  [[nodiscard]] int own_lanes() const { return end_ - first_; }

  /// The rows that this rank holds, in the order in which it should store them.
  [[nodiscard]] const std::vector<std::int32_t>& own_rows() const { return own_rows_; }
  /// How many of them a step uses.
  [[nodiscard]] int own_rows_in(int step) const;
  /// Positions in own_rows(). A step's begin at step * own_lanes().
  [[nodiscard]] std::vector<std::int32_t> order(int epoch) const;

 private:
  [[nodiscard]] int length_of(int lane) const { return rows_ / lanes_ + (lane < rows_ % lanes_ ? 1 : 0); }

  int rows_;
  int lanes_;
  std::uint64_t seed_;
  int first_;
  int end_;
  std::vector<std::int32_t> own_rows_;
};

}  // namespace muster::train
