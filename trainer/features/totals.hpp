#pragma once

#include <set>

#include "trainer/tables/reader.hpp"

namespace muster::train {

/// Finds a spreadsheet's rows of totals by their numbers. Words are not looked at, since they differ with the language,
/// and Total is also a company's name.
///
///     shop      qty   price
///     Total      90    400     <- The first row may hold the sums of all the others.
///     ...
///     North      50    250     <- Elsewhere, most of a row's numbers must be sums, of its section or of all above.
///     ...
///     Total      90            <- Among the last rows, one sum is enough if it dwarfs its terms.
///     Source: ERP
class TotalsFinder {
 public:
  explicit TotalsFinder(const std::vector<int>& places);

  /// Call it for every row.
  void add_row(tables::Reader& reader);
  /// Their numbers. Call it after the last row.
  [[nodiscard]] std::set<std::int64_t> rows_of_totals() const;

 private:
  struct Sum {
    double total = 0;
    double largest_term = 0;
    std::int64_t terms = 0;  // Zeros do not count.

    void add(double term);
    [[nodiscard]] bool is_met_by(double value) const;
    [[nodiscard]] bool is_clearly_met_by(double value) const;
  };
  struct ColumnSums {
    int place = 0;
    double first = 0;
    double current = 0;
    Sum above;
    Sum section;  // Since the last row of totals.
  };

  std::vector<ColumnSums> columns_;
  std::int64_t rows_ = 0;
  std::int64_t first_row_ = 0;
  std::set<std::int64_t> found_;
  std::int64_t row_with_one_sum_ = 0;
  std::int64_t rows_below_it_ = 0;
};

}  // namespace muster::train
