// A date is several numbers to a model: when it was, and where it lies in the year, the month, the week and the day.
#pragma once

#include <array>

#include "muster/error.hpp"
#include "trainer/tables/reader.hpp"

namespace muster::train {

enum class DatePart : std::uint8_t { time, day_of_year, day, weekday, hour };
inline constexpr std::array all_date_parts = {DatePart::time, DatePart::day_of_year, DatePart::day, DatePart::weekday,
                                              DatePart::hour};

std::string_view name_of(DatePart part);
/// Throws an input error.
DatePart date_part_named(std::string_view name);

/// Returns tables::gap for a gap, and tables::no_number for text that is no date in that order. Throws an input error
/// if the order matters and is unknown.
double read_date_part(tables::Reader& reader, int column, DatePart part, tables::DateOrder order);
/// The error for a cell such as 03/05/2024.
Error doubtful_date(tables::Reader& reader, int column);

}  // namespace muster::train
