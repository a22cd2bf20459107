#pragma once

#include <cmath>

#include "muster/error.hpp"
#include "trainer/features/dictionary.hpp"
#include "trainer/features/encoding.hpp"
#include "trainer/features/knots.hpp"

namespace muster::train {

/// The error for a cell that should have been a number or a date.
class UnexpectedText : public Error {
 public:
  UnexpectedText(tables::Reader& reader, int place, const Column& column, bool is_training);
};

/// Reads a number or a part of a date, with the results of Reader::number.
inline double read_quantity(tables::Reader& reader, int place, const Column& column) {
  if (column.date_part) return read_date_part(reader, place, *column.date_part, column.date_order);
  return reader.number(place);
}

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
/// For a tabular model, final() gives a number's position among the knots.
class ColumnFit {
 public:
  /// `column` has its name, and for a part of a date says which. One of text needs `is_value`.
  ColumnFit(Column column, bool is_text, Dictionary::IsValue is_value = nullptr)
      : column_(std::move(column)), is_text_(is_text), dictionary_(std::move(is_value)) {}

  /// Has it find knots. `pivot` should be the number nearest to zero, so that the differences from it keep the digits
  /// of small numbers beside large ones. If it is NaN, the first number is taken.
  void find_knots(double pivot) {
    knot_sample_ = std::make_unique<KnotSample>();
    pivot_ = pivot;
  }

  [[nodiscard]] const std::string& name() const { return column_.name; }
  [[nodiscard]] bool is_text() const { return is_text_; }
  [[nodiscard]] const Profile& profile() const { return profile_; }
  [[nodiscard]] const Strings& texts() const { return dictionary_.texts(); }
  /// Whether any of its cells may be a number or a date. If none is, it is surely a column of text.
  [[nodiscard]] bool may_have_quantities() const;

  /// From now on, cells are matched with categories as `muster predict` matches them.
  void match_by_meaning(bool joins_gaps) { dictionary_.match_by_meaning(joins_gaps); }
  [[nodiscard]] bool has_matched_by_meaning() const { return dictionary_.has_matched_by_meaning(); }

  /// Returns the cell's number, or its text's id, or NaN for a gap. Throws if a column of numbers has text.
  double read(tables::Reader& reader, int column) {
    if (is_text_) return read_text(reader, column);
    const double value = read_quantity(reader, column, column_);
    const bool is_usual = std::abs(value) <= largest && !std::isnan(pivot_);
    if (is_usual) return value;
    return read_unusual(reader, column, value);
  }
  /// Adds a value from read() to the statistics. Held-out rows must not be passed here.
  void learn(double value) {
    profile_.add(is_text_ && !std::isnan(value) ? 0 : value);
    if (std::isnan(value)) return;
    if (knot_sample_) {
      knot_sample_->add(provisional(value));
    } else if (!is_text_) {
      ++count_;
      sum_ += value - pivot_;
      squares_ += (value - pivot_) * (value - pivot_);
    } else {
      count_category(static_cast<int>(value));
    }
  }
  /// What to store for a value until finish(). A float would round away the seconds of a timestamp, but it can hold
  /// the difference between two timestamps.
  [[nodiscard]] float provisional(double value) const { return static_cast<float>(is_text_ ? value : value - pivot_); }

  /// Settles the encoding. Of a text column it keeps the commonest categories that have enough rows.
  Column finish(int max_categories = 0, int fewest_rows = 0);
  /// Turns a provisional value into what the model gets. Call finish() first.
  [[nodiscard]] float final(float provisional) const {
    const bool is_gap = std::isnan(provisional);
    if (is_text_) {
      const float id = is_gap ? Dictionary::gap : provisional;
      return codes_[static_cast<std::size_t>(id + 1)];
    }
    if (!column_.knots.empty()) return position_among(column_.knots, pivot_ + provisional);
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
  void finish_numbers();
  void finish_knots();
  void finish_categories(int max_categories, int fewest_rows);

  Column column_;
  bool is_text_;
  Dictionary dictionary_;
  double pivot_ = tables::gap;  // the first number
  Profile profile_;
  std::int64_t count_ = 0;
  double sum_ = 0;  // of the differences from the pivot
  double squares_ = 0;
  std::unique_ptr<KnotSample> knot_sample_;
  std::vector<std::int64_t> counts_;  // by id
  bool has_rare_values_ = false;
  bool has_overflow_of_no_word_ = false;
  double offset_ = 0;  // the mean minus the pivot
  double deviation_ = 1;
  std::vector<float> codes_;  // indexed by id + 1, since Dictionary::overflow is -1
};

}  // namespace muster::train
