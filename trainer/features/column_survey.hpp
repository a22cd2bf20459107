#pragma once

#include "trainer/tables/reader.hpp"

namespace muster::train {

enum class ColumnKind : std::uint8_t { number, text, date };

/// Counts what a column's cells are, in order to decide its kind. Gaps do not count.
///
///   1, 2, NA, oops, 5, 7, ...       numbers, and "oops" will be an error
///   1, 2-5, over 5, 1, 2-5, ...     text
///
/// If any text made a column categorical, one typo would change the model unnoticed. So it takes half of the cells, or
/// else many, to do that.
class ColumnSurvey {
 public:
  void count(tables::Reader& reader, int column);

  [[nodiscard]] ColumnKind kind(tables::ColumnType type, bool knows_dates) const;
  [[nodiscard]] bool has_only_measurements() const { return texts_ == 0 && has_fraction_; }
  /// Whether its cells so far leave doubt of its kind, or of the order of its dates.
  [[nodiscard]] bool needs_more_rows(bool knows_dates) const;
  [[nodiscard]] tables::DateOrder date_order() const;
  /// The number nearest to zero, or tables::gap if there is none.
  [[nodiscard]] double smallest() const;
  /// Such as "312 of 1000 cells are text, such as '2-5'", or "" unless it has both numbers and text.
  [[nodiscard]] std::string mixture() const;

 private:
  [[nodiscard]] ColumnKind kind(bool knows_dates) const;
  void count_number(double value);
  void count_text(std::string_view cell);
  [[nodiscard]] bool has_many_texts() const;

  std::int64_t numbers_ = 0;
  std::int64_t texts_ = 0;  // dates among them
  std::int64_t dates_ = 0;
  std::int64_t only_day_first_ = 0;
  std::int64_t only_month_first_ = 0;
  bool has_doubtful_date_ = false;
  bool has_fraction_ = false;
  std::vector<double> distinct_numbers_;  // until there are more than a few
  double smallest_ = tables::no_number;
  std::string first_text_;
  bool texts_differ_ = false;
};

}  // namespace muster::train
