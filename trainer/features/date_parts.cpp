#include "trainer/features/date_parts.hpp"

#include <chrono>
#include <cmath>

#include "muster/error.hpp"
#include "trainer/tables/cells.hpp"

namespace muster::train {
namespace {

double part_of(double seconds, DatePart part) {
  namespace chrono = std::chrono;
  const chrono::duration<double> since_1970(seconds);
  const chrono::sys_days day(chrono::floor<chrono::days>(since_1970));
  const chrono::year_month_day date(day);
  switch (part) {
    case DatePart::day_of_year:
      return static_cast<double>((day - chrono::sys_days(date.year() / 1 / 1)).count() + 1);
    case DatePart::day:
      return static_cast<unsigned>(date.day());
    case DatePart::weekday:
      return chrono::weekday(day).iso_encoding();
    case DatePart::hour:
      return (since_1970 - day.time_since_epoch()) / chrono::hours(1);
    case DatePart::time:
      break;
  }
  return seconds;
}

}  // namespace

std::string_view name_of(DatePart part) {
  constexpr std::array<std::string_view, all_date_parts.size()> names = {"time", "day_of_year", "day", "weekday",
                                                                         "hour"};
  return names.at(static_cast<std::size_t>(part));
}

DatePart date_part_named(std::string_view name) {
  for (const DatePart part : all_date_parts) {
    if (name_of(part) == name) return part;
  }
  throw input_error(excerpt(name), " is no part of a date");
}

Error doubtful_date(tables::Reader& reader, int column) {
  return input_error(reader.where(column), " has ", excerpt(reader.text(column)),
                     ", which could begin with the day or with the month; pass --date-order dmy or --date-order mdy");
}

double read_date_part(tables::Reader& reader, int column, DatePart part, tables::DateOrder order) {
  const std::string_view cell = reader.text(column);
  const tables::DateReadings readings = tables::read_date(cell);
  if (const auto seconds = readings.in(order)) return part_of(*seconds, part);
  if (readings.is_doubtful()) throw doubtful_date(reader, column);
  return tables::is_gap(cell) ? tables::gap : tables::no_number;
}

}  // namespace muster::train
