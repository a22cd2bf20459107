// A date is three parts, and perhaps a time:
//
//   2024-03-05    2024/3/5     2024-03-05T14:30:00.25Z    2024-03-05 14:30:00+01:00
//   5.3.2024      05/03/24     3/5/2024 2:30 PM
//   5 March 2024  05-Mar-24    Mar 5, 2024
#include "trainer/tables/dates.hpp"

#include <array>
#include <chrono>

#include "muster/text.hpp"

namespace muster::tables {
namespace {

constexpr std::string_view decimal_digits = "0123456789";

struct DateWord {
  int value = 0;
  std::size_t digits = 0;  // 0 for the name of a month
};

std::string_view take_all_of(std::string_view& text, std::string_view letters) {
  const std::string_view taken = text.substr(0, text.find_first_not_of(letters));
  text.remove_prefix(taken.size());
  return taken;
}

std::optional<DateWord> take_number(std::string_view& text) {
  const std::string_view digits = take_all_of(text, decimal_digits);
  if (digits.empty() || digits.size() > 4) return std::nullopt;
  DateWord word{.digits = digits.size()};
  for (const char digit : digits) word.value = 10 * word.value + (digit - '0');
  return word;
}

std::optional<DateWord> take_date_word(std::string_view& text) {
  static constexpr std::array<std::string_view, 12> months = {"JANUARY",   "FEBRUARY", "MARCH",    "APRIL",
                                                              "MAY",       "JUNE",     "JULY",     "AUGUST",
                                                              "SEPTEMBER", "OCTOBER",  "NOVEMBER", "DECEMBER"};
  if (text.find_first_of(decimal_digits) == 0) return take_number(text);
  const std::string_view name = take_all_of(text, "ABCDEFGHIJKLMNOPQRSTUVWXYZ");
  for (int at = 0; at < std::ssize(months) && name.size() >= 3; ++at) {
    if (months.at(at).starts_with(name)) return DateWord{.value = at + 1};
  }
  return std::nullopt;
}

// Returns the minutes by which a zone such as Z, +01, -0530 or +01:00 is ahead of UTC.
std::optional<int> read_offset(std::string_view text) {
  if (text.empty() || text == "Z" || text == "UTC" || text == "GMT") return 0;
  const std::string_view sign = take_all_of(text, "+-");
  const auto first = take_number(text);
  if (sign.size() != 1 || !first) return std::nullopt;
  int minutes = first->digits > 2 ? first->value / 100 * 60 + first->value % 100 : first->value * 60;
  if (take_all_of(text, ":") == ":") minutes += take_number(text).value_or(DateWord{}).value;
  if (!text.empty()) return std::nullopt;
  return sign == "-" ? -minutes : minutes;
}

// Returns the seconds since midnight, which an offset may make negative or more than a day.
std::optional<double> read_time_of_day(std::string_view text) {
  if (text.empty()) return 0;
  if (take_all_of(text, " T,").empty()) return std::nullopt;
  const auto hour = take_number(text);
  if (!hour || take_all_of(text, ":") != ":") return std::nullopt;
  const auto minute = take_number(text);
  std::optional<double> second = 0;
  if (take_all_of(text, ":") == ":") second = parse_number(take_all_of(text, "0123456789."));
  if (!minute || !second || hour->value > 24 || minute->value > 59 || *second >= 61) return std::nullopt;
  int hours = hour->value;
  text = trim(text);
  if (text == "AM" || text == "PM") {
    hours = hours % 12 + (text == "PM" ? 12 : 0);
    text = "";
  }
  const std::optional<int> offset = read_offset(text);
  if (!offset) return std::nullopt;
  return (hours * 60 + minute->value - *offset) * 60 + *second;
}

std::optional<double> seconds_of(DateWord year, DateWord month, DateWord day, double time_of_day) {
  constexpr int first_short_year = 69;  // As in POSIX, 69 is 1969 and 68 is 2068.
  if (year.digits == 2) year.value += year.value < first_short_year ? 2000 : 1900;
  if ((year.digits != 2 && year.digits != 4) || month.digits > 2 || day.digits == 0 || day.digits > 2)
    return std::nullopt;
  const std::chrono::year_month_day date = std::chrono::year(year.value) / month.value / day.value;
  if (!date.ok()) return std::nullopt;
  const std::chrono::duration<double> midnight = std::chrono::sys_days(date).time_since_epoch();
  return midnight.count() + time_of_day;
}

}  // namespace

std::optional<double> DateReadings::in(DateOrder order) const {
  if (order == DateOrder::day_first) return day_first;
  if (order == DateOrder::month_first) return month_first;
  if (is_doubtful()) return std::nullopt;
  return day_first ? day_first : month_first;
}

DateReadings read_date(std::string_view text) {
  constexpr std::size_t longest = 48;
  constexpr std::string_view separators = "-/., ";
  if (text.size() > longest) return {};
  const std::string folded = upper(std::string(text));
  text = folded;
  const auto first = take_date_word(text);
  const std::string_view separator = take_all_of(text, separators);
  const auto second = take_date_word(text);
  const std::string_view second_separator = take_all_of(text, separators);
  const auto third = take_date_word(text);
  const auto time = read_time_of_day(text);
  if (!first || !second || !third || !time) return {};

  const auto beyond_doubt = [](std::optional<double> seconds) { return DateReadings{seconds, seconds}; };
  if (first->digits == 0) return beyond_doubt(seconds_of(*third, *first, *second, *time));
  if (second->digits == 0 && first->digits != 4) return beyond_doubt(seconds_of(*third, *second, *first, *time));
  if (separator != second_separator || separator == " " || separator == ",") return {};
  if (first->digits == 4) return beyond_doubt(seconds_of(*first, *second, *third, *time));
  const auto day_first = seconds_of(*third, *second, *first, *time);
  const bool has_points = separator.starts_with('.');
  // A short one such as 1.2.10 is more likely a version.
  const bool is_in_full = third->digits == 4 || (first->digits == 2 && second->digits == 2);
  if (has_points && !is_in_full) return {};
  return {day_first, seconds_of(*third, *first, *second, *time), has_points};
}

}  // namespace muster::tables
