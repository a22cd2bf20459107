#pragma once

#include <cmath>

#include "muster/error.hpp"
#include "trainer/features/dictionary.hpp"
#include "trainer/features/encoding.hpp"
#include "trainer/tables/reader.hpp"

namespace muster::train {

/// Learns one column's encoding in a single pass over the rows.
///
/// A cell's final value depends on the whole column: on its mean and deviation, or on which categories are commonest.
/// So a provisional float is stored for each cell as it passes, and is replaced once finish() has seen everything.
///
///   a column of numbers    100     104     NA      102
///   provisional()          0       4       NaN     2       the difference from the first number, the pivot
///   final()                -1.22   1.22    0       0       standardised by the mean 102 and the deviation 1.63
///
///   a column of text       red     blue    blue    teal    red     blue
///   provisional()          1       2       2       3       1       2       the id in the dictionary
///   final()                1       0       0       2       1       0       the rank by count; 2 is "any other"
///
/// The caller usually knows the kind from a sample of the rows. If the sample had only gaps, the kind is unknown, and
/// the first cell with a value decides it. After that it never changes.
class ColumnFit {
 public:
  enum class Kind : std::uint8_t { unknown, number, text };

  explicit ColumnFit(std::string name, Kind kind = Kind::unknown, bool is_label = false)
      : name_(std::move(name)), kind_(kind), dictionary_(is_label) {}

  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] Kind kind() const { return kind_; }
  [[nodiscard]] std::int64_t gaps() const { return gaps_; }
  [[nodiscard]] const Strings& texts() const { return dictionary_.texts(); }

  /// Returns the cell's number, or its text's id, or NaN for a gap. Throws if a column of numbers has text.
  double read(tables::Reader& reader, int column) {
    if (kind_ == Kind::text) return read_text(reader, column);
    const double value = reader.number(column);
    const bool is_usual = std::abs(value) <= largest && !std::isnan(pivot_);
    if (is_usual) return value;
    return read_unusual(reader, column, value);
  }
  /// Adds a value from read() to the statistics. Held-out rows must not be passed here.
  void learn(double value) {
    if (std::isnan(value)) {
      ++gaps_;
    } else if (kind_ == Kind::number) {
      ++count_;
      sum_ += value - pivot_;
      squares_ += (value - pivot_) * (value - pivot_);
    } else {
      count_category(static_cast<int>(value));
    }
  }
  /// What to store for a value until finish(). A float would round away the seconds of a timestamp, but it can hold
  /// the difference between two timestamps.
  [[nodiscard]] float provisional(double value) const {
    return static_cast<float>(kind_ == Kind::number ? value - pivot_ : value);
  }

  /// Settles the encoding. Of a text column it keeps the commonest categories that occur more than once.
  Column finish(int max_categories);
  /// Turns a provisional value into a standardised number or a category's code. Call finish() first.
  [[nodiscard]] float final(float provisional) const {
    const bool is_gap = std::isnan(provisional);
    if (kind_ == Kind::text) {
      const float id = is_gap ? Dictionary::gap : provisional;
      return codes_[static_cast<std::size_t>(id + 1)];
    }
    if (is_gap || count_ == 0) return 0;
    return static_cast<float>((provisional - offset_) / deviation_);
  }
  /// Whether some values got no category of their own.
  [[nodiscard]] bool has_rare_values() const { return has_rare_values_; }

 private:
  static constexpr double largest = 1e37;  // The difference of any two values must fit a float.

  /// Handles a gap, the column's first number, and a cell that is text or too large.
  double read_unusual(tables::Reader& reader, int column, double value);
  double read_text(tables::Reader& reader, int column);
  void count_category(int id);
  Column finish_numbers();
  Column finish_categories(int max_categories);

  std::string name_;
  Kind kind_;
  Dictionary dictionary_;
  double pivot_ = tables::gap;  // the first number
  std::int64_t gaps_ = 0;
  std::int64_t count_ = 0;
  double sum_ = 0;  // of the differences from the pivot
  double squares_ = 0;
  std::vector<std::int64_t> counts_;  // by id
  bool has_rare_values_ = false;
  double offset_ = 0;  // the mean minus the pivot
  double deviation_ = 1;
  std::vector<float> codes_;  // indexed by id + 1, since Dictionary::overflow is -1
};

/// The error for a cell that should have been a number.
Error not_a_number(tables::Reader& reader, int column, std::string_view cure);

}  // namespace muster::train
