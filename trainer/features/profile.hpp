#pragma once

#include <cmath>

#include "muster/json.hpp"

namespace muster::train {

/// What a column's cells look like. A model keeps that of its training rows, to hold new rows against.
class Profile {
 public:
  /// NaN is a gap. Any other cell of a column of categories is 0.
  void add(double value) {
    ++cells_;
    if (std::isnan(value)) {
      ++gaps_;
      return;
    }
    lowest_ = std::min(lowest_, value);
    highest_ = std::max(highest_, value);
    sum_of_sizes_ += std::abs(value);
  }

  [[nodiscard]] std::int64_t cells() const { return cells_; }
  [[nodiscard]] std::int64_t gaps() const { return gaps_; }
  [[nodiscard]] std::int64_t values() const { return cells_ - gaps_; }
  [[nodiscard]] double share_of_gaps() const { return static_cast<double>(gaps_) / static_cast<double>(cells_); }
  [[nodiscard]] double lowest() const { return lowest_; }
  [[nodiscard]] double highest() const { return highest_; }
  [[nodiscard]] double mean_size() const { return sum_of_sizes_ / static_cast<double>(values()); }

  [[nodiscard]] Json to_json() const;
  static Profile from_json(const Json& json);

 private:
  std::int64_t cells_ = 0;
  std::int64_t gaps_ = 0;
  double lowest_ = HUGE_VAL;
  double highest_ = -HUGE_VAL;
  double sum_of_sizes_ = 0;
};

/// Holds a column's new cells against the profile of its training rows.
class DriftWatch {
 public:
  explicit DriftWatch(const Profile& training) : training_(training) {}

  /// As Profile's. `cell` is the value as it is written.
  void add(double value, std::string_view cell);
  /// Such as "50 of 50 numbers are outside 30 to 60, the range of the training rows, as '45.2%' is". Mostly it is "".
  [[nodiscard]] std::string warning() const;

 private:
  Profile training_;
  Profile seen_;
  std::int64_t outside_ = 0;
  double farthest_ = 0;  // from the training's range
  std::string example_;  // The farthest cell, or while none is outside, the first.
};

}  // namespace muster::train
