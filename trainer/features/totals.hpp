#pragma once

#include "trainer/tables/reader.hpp"

namespace muster::train {

/// Tells whether a file's last row is a spreadsheet's row of totals. It is if one of its numbers is the sum of those
/// above it. Words are not looked at, since they differ with the language, and Total is also a company's name.
class TotalsFinder {
 public:
  explicit TotalsFinder(const std::vector<int>& places);

  /// Call it for every row.
  void add_row(tables::Reader& reader);
  /// The number of the last row, if that has totals.
  [[nodiscard]] std::optional<std::int64_t> row_of_totals() const;

 private:
  struct Sum {
    int place = 0;
    double last = 0;
    double above = 0;
    double largest_above = 0;
    std::int64_t terms_above = 0;  // Zeros do not count.
  };

  std::vector<Sum> sums_;
  std::int64_t last_row_ = 0;
};

}  // namespace muster::train
