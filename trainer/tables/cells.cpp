#include "trainer/tables/cells.hpp"

#include <array>
#include <cmath>

#include "trainer/tables/swar.hpp"

namespace muster::tables {
namespace {

bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }

// Removes the first of the `choices` that `text` starts with, and returns whether there was one.
bool strip_front(std::string_view& text, std::initializer_list<std::string_view> choices) {
  for (const std::string_view choice : choices) {
    if (text.starts_with(choice)) {
      text.remove_prefix(choice.size());
      return true;
    }
  }
  return false;
}

bool strip_back(std::string_view& text, std::initializer_list<std::string_view> choices) {
  for (const std::string_view choice : choices) {
    if (text.ends_with(choice)) {
      text.remove_suffix(choice.size());
      return true;
    }
  }
  return false;
}

std::string_view take_digits(std::string_view& text) {
  const auto count = std::ranges::find_if_not(text, is_digit) - text.begin();
  const std::string_view digits = text.substr(0, count);
  text.remove_prefix(digits.size());
  return digits;
}

// Takes the digits before the decimal mark off `text`, and returns them without thousands marks: "1,234.5" gives
// "1234" and leaves ".5". Marks must set off groups of exactly three digits, or "1,5" would pass for 15.
std::optional<std::string> take_whole_part(std::string_view& text, char decimal) {
  std::string whole(take_digits(text));
  const bool may_group = !whole.empty() && whole.size() <= 3 && whole.front() != '0';
  if (!may_group) return whole;
  const std::string_view other_mark = decimal == '.' ? "," : ".";
  while (true) {
    const bool had_mark = strip_front(text, {other_mark, " ", "'", "\u00A0", "\u202F", "\u2019"});
    if (!had_mark) return whole;
    const std::string_view group = take_digits(text);
    if (group.size() != 3) return std::nullopt;
    whole += group;
  }
}

struct NumberAffixes {
  bool negative = false;
  bool percent = false;
};

// Removes what a spreadsheet puts around the digits: blanks, a sign or brackets, and a currency or percent sign.
NumberAffixes strip_affixes(std::string_view& text) {
  const std::initializer_list<std::string_view> currencies = {"$", "€", "£", "¥"};
  const std::initializer_list<std::string_view> blanks = {" ", "\u00A0", "\u202F"};
  const std::initializer_list<std::string_view> minus = {"-", "\u2212"};
  strip_back(text, blanks);
  strip_front(text, blanks);

  NumberAffixes affixes;
  if (text.starts_with('(') && text.ends_with(')')) {
    text = text.substr(1, text.size() - 2);
    affixes.negative = true;
  } else {
    affixes.negative = strip_front(text, minus);
  }
  if (!affixes.negative) strip_front(text, {"+"});

  const bool had_currency = strip_front(text, currencies);
  if (had_currency) strip_front(text, blanks);
  if (!affixes.negative) affixes.negative = strip_front(text, minus);  // The sign may follow the currency: $-5.

  affixes.percent = strip_back(text, {"%"});
  bool had_unit = affixes.percent;
  if (!had_unit) had_unit = strip_back(text, currencies);
  if (had_unit) strip_back(text, blanks);
  return affixes;
}

// Reads a number as a spreadsheet displays it, such as "-$1,234.50", "(1 234,5)" or "12.5 %".
std::optional<double> read_formatted_number(std::string_view text, char decimal) {
  const NumberAffixes affixes = strip_affixes(text);
  std::optional<std::string> plain = take_whole_part(text, decimal);
  if (!plain) return std::nullopt;

  // Only a fraction or an exponent may follow the whole part.
  if (text.starts_with(decimal)) {
    *plain += '.';
    text.remove_prefix(1);
  } else if (!text.empty() && text.front() != 'e' && text.front() != 'E') {
    return std::nullopt;
  }
  *plain += text;

  std::optional<double> value = parse_number(*plain);
  if (!value) return std::nullopt;
  if (affixes.percent) *value /= 100;
  if (affixes.negative) *value = -*value;
  return value;
}

template <std::size_t count>
bool is_one_of(std::string_view text, const std::array<std::string_view, count>& words) {
  constexpr std::size_t longest = 8;
  // An id column brings millions of texts here, so those that cannot match are turned away before any copy is made.
  if (text.empty() || text.size() > longest || is_digit(text.back())) return false;
  return std::ranges::count(words, upper(std::string(text))) > 0;
}

}  // namespace

// Three parsers are tried, from the fastest to the most tolerant.
std::optional<double> read_number(std::string_view text, char decimal) {
  std::array<char, swar::reach> padded{};  // The fastest reads past the end of its text.
  const std::size_t length = text.copy(padded.data(), padded.size());
  const double short_value = swar::short_decimal({padded.data(), length}, decimal);
  if (!std::isnan(short_value)) return short_value;
  if (decimal == '.') {
    const std::optional<double> plain_value = parse_number(text);
    if (plain_value) return plain_value;
  }
  return read_formatted_number(text, decimal);
}

bool is_doubtful_gap(std::string_view text) {
  static constexpr auto words = std::to_array<std::string_view>({"NONE", "NIL", "MISSING", "-", "--", ".", "–", "—"});
  return is_one_of(text, words);
}

bool is_gap(std::string_view text) {
  static constexpr auto words =
      std::to_array<std::string_view>({"NA", "N/A", "N.A.", "#N/A", "#NA", "<NA>", "NAN", "-NAN", "NAT", "NULL",
                                       "(NULL)", "\\N", "?", "#NULL!", "#DIV/0!", "#VALUE!", "#NUM!"});
  return text.empty() || is_one_of(text, words) || is_doubtful_gap(text);
}

}  // namespace muster::tables
