#pragma once

#include <bit>
#include <cmath>

#include "muster/json.hpp"

namespace muster::train {

/// What a column's cells look like. A model keeps that of its training rows, to hold new rows against.
class Profile {
 public:
  /// Of numbers of which only the range is known.
  static Profile spanning(double lowest, double highest);

  /// NaN is a gap. Any other cell of a column of categories or dates is 0.
  void add(double value) {
    ++cells_;
    if (std::isnan(value)) {
      ++gaps_;
      return;
    }
    lowest_ = std::min(lowest_, value);
    highest_ = std::max(highest_, value);
    if (value != 0) add_magnitude(value);
  }

  [[nodiscard]] std::int64_t cells() const { return cells_; }
  [[nodiscard]] std::int64_t gaps() const { return gaps_; }
  [[nodiscard]] std::int64_t values() const { return cells_ - gaps_; }
  [[nodiscard]] double share_of_gaps() const { return static_cast<double>(gaps_) / static_cast<double>(cells_); }
  [[nodiscard]] double lowest() const { return lowest_; }
  [[nodiscard]] double highest() const { return highest_; }
  /// The number of values other than 0. A value's magnitude is its binary exponent, which outliers hardly move.
  [[nodiscard]] std::int64_t magnitudes() const { return magnitudes_; }
  [[nodiscard]] double mean_magnitude() const;
  [[nodiscard]] double deviation_of_magnitude() const;
  /// The same, as if every value had been 0.
  [[nodiscard]] Profile of_gaps_only() const;

  [[nodiscard]] Json to_json() const;
  static Profile from_json(const Json& json);

 private:
  // This is std::ilogb without the call, since it is done for every cell that is loaded.
  void add_magnitude(double value) {
    const auto exponent = static_cast<std::int64_t>((std::bit_cast<std::uint64_t>(value) >> 52U) & 0x7ffU) - 1023;
    ++magnitudes_;
    sum_of_magnitudes_ += exponent;
    sum_of_squares_ += exponent * exponent;
  }

  std::int64_t cells_ = 0;
  std::int64_t gaps_ = 0;
  double lowest_ = HUGE_VAL;
  double highest_ = -HUGE_VAL;
  std::int64_t magnitudes_ = 0;
  std::int64_t sum_of_magnitudes_ = 0;
  std::int64_t sum_of_squares_ = 0;
};

/// Holds a column's new cells against the profile of its training rows.
class DriftWatch {
 public:
  explicit DriftWatch(const Profile& training) : training_(training) {}

  /// As Profile's. `cell` is the value as it is written.
  void add(double value, std::string_view cell);
  /// Such as "50 of 50 numbers lie outside training's range of 30 to 60, such as '45.2%'". Mostly it is "".
  [[nodiscard]] std::string warning() const;

 private:
  [[nodiscard]] bool has_lost_its_values() const;
  [[nodiscard]] bool has_left_its_range() const;
  [[nodiscard]] bool has_another_scale() const;

  Profile training_;
  Profile seen_;
  std::int64_t outside_ = 0;
  std::int64_t percentages_ = 0;
  double farthest_ = 0;  // from the training's range
  std::string example_;  // The farthest cell, or while none is outside, the first.
};

}  // namespace muster::train
