#include "trainer/tables/cells.hpp"

#include <array>
#include <cmath>

#include "trainer/tables/swar.hpp"

namespace muster::tables {
namespace {

bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }

bool strip_front(std::string_view& text, std::initializer_list<std::string_view> choices) {
  const auto* found = std::ranges::find_if(choices, [&](std::string_view choice) { return text.starts_with(choice); });
  if (found != choices.end()) text.remove_prefix(found->size());
  return found != choices.end();
}

bool strip_back(std::string_view& text, std::initializer_list<std::string_view> choices) {
  const auto* found = std::ranges::find_if(choices, [&](std::string_view choice) { return text.ends_with(choice); });
  if (found != choices.end()) text.remove_suffix(found->size());
  return found != choices.end();
}

// Takes the whole part off `text`: digits, or one to three and then marked groups of three.
std::optional<std::string> take_whole_part(std::string_view& text, char decimal) {
  const auto take_digits = [&] {
    const std::string_view digits = text.substr(0, std::ranges::find_if_not(text, is_digit) - text.begin());
    text.remove_prefix(digits.size());
    return digits;
  };
  std::string whole(take_digits());
  const bool may_group = !whole.empty() && whole.size() <= 3 && whole.front() != '0';
  while (may_group && strip_front(text, {decimal == '.' ? "," : ".", " ", "'", "\u00A0", "\u202F", "\u2019"})) {
    const std::string_view group = take_digits();
    if (group.size() != 3) return std::nullopt;
    whole += group;
  }
  return whole;
}

std::optional<double> read_dressed_number(std::string_view text, char decimal) {
  const std::initializer_list<std::string_view> currencies = {"$", "€", "£", "¥", "\x80", "\xA3"};
  const std::initializer_list<std::string_view> blanks = {" ", "\u00A0", "\u202F"};
  const std::initializer_list<std::string_view> minus = {"-", "\u2212"};
  strip_back(text, blanks);
  strip_front(text, blanks);
  bool negative = text.ends_with(')') ? strip_front(text, {"("}) && strip_back(text, {")"}) : strip_front(text, minus);
  if (!negative) strip_front(text, {"+"});
  if (strip_front(text, currencies)) strip_front(text, blanks);
  negative = negative || strip_front(text, minus);
  const bool percent = strip_back(text, {"%"});
  if (percent || strip_back(text, currencies)) strip_back(text, blanks);

  auto plain = take_whole_part(text, decimal);
  if (!plain || (!text.empty() && text.front() != decimal && upper(cat(text.front())) != "E")) return std::nullopt;
  if (text.starts_with(decimal)) *plain += '.';
  const auto value = parse_number(plain->append(text.substr(text.starts_with(decimal) ? 1 : 0)));
  return value ? std::optional(*value / (percent ? 100 : 1) * (negative ? -1 : 1)) : std::nullopt;
}

template <std::size_t count>
bool is_one_of(std::string_view text, const std::array<std::string_view, count>& words) {
  constexpr std::size_t longest = 8;
  const bool may_be = text.size() <= longest && !text.empty() && !is_digit(text.back());  // Ids come by the million.
  return may_be && std::ranges::count(words, upper(std::string(text))) > 0;
}

}  // namespace

std::optional<double> read_number(std::string_view text, char decimal) {
  std::array<char, swar::reach> padded{};
  const std::string_view copy(padded.data(), text.copy(padded.data(), padded.size()));
  if (const double value = swar::short_decimal(copy, decimal); !std::isnan(value)) return value;
  if (const auto value = decimal == '.' ? parse_number(text) : std::nullopt) return value;
  return read_dressed_number(text, decimal);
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
