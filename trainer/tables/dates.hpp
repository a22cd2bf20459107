// Dates as people and programs write them.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace muster::tables {

/// Of a date such as 03/05/2024.
enum class DateOrder : std::uint8_t { unknown, day_first, month_first };

/// What a cell says in each order, as seconds since 1970. Where its spelling leaves no doubt, the two are the same.
struct DateReadings {
  std::optional<double> day_first;
  std::optional<double> month_first;
  bool has_points = false;  // Then the day comes first, unless the order is known to be the other.

  [[nodiscard]] bool is_date() const { return day_first || month_first; }
  [[nodiscard]] bool is_doubtful() const {
    return !has_points && day_first && month_first && *day_first != *month_first;
  }
  /// With an unknown order, this is the only reading if there is only one.
  [[nodiscard]] std::optional<double> in(DateOrder order) const;
};

/// A date may be followed by a time of day. One with an offset is turned into UTC, as Parquet stores it.
DateReadings read_date(std::string_view text);

}  // namespace muster::tables
