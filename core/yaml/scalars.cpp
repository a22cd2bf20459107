#include "yaml/scalars.hpp"

#include <re2/re2.h>

#include "base/parse_json.hpp"

namespace muster {
namespace {

// Such as "yes", "Yes" or "YES", but not "yEs".
bool is_spelling_of(const std::string& text, const Strings& words) {
  return std::ranges::any_of(words, [&](const std::string& word) {
    return text == word || text == upper(word) || text == upper(word.substr(0, 1)) + word.substr(1);
  });
}

// 1:30 is 90.
double sexagesimal(const std::string& digits) {
  double value = 0;
  for (const std::string& part : split(digits, ":")) value = value * 60 + parse_number(part).value_or(0);
  return value;
}

// `digits` have no sign and no underscores. The result is "" if they pass 64 bits.
std::string decimal_integer(const std::string& digits) {
  if (contains(digits, ":")) return Json(sexagesimal(digits)).text();
  if (!digits.starts_with('0')) return digits;
  int base = 8;
  if (digits.starts_with("0x")) base = 16;
  if (digits.starts_with("0b")) base = 2;
  const std::size_t prefix_size = base == 8 ? 0 : 2;
  std::uint64_t value = 0;
  const auto result = std::from_chars(digits.data() + prefix_size, digits.data() + digits.size(), value, base);
  return result.ec == std::errc{} ? cat(value) : "";
}

// The result has a point, by which a reader can tell it from an integer.
std::string decimal_float(const std::string& digits) {
  std::string text = Json(sexagesimal(digits)).text();
  if (!text.empty() && !contains(text, ".")) text.insert(std::min(text.find('e'), text.size()), ".0");
  return text;
}

}  // namespace

Json yaml_1_2_scalar(const std::string& text) {
  const std::string word = upper(text);
  if (word.empty() || word == "~" || word == "NULL") return {};
  if (word == "TRUE") return true;
  if (word == "FALSE") return false;
  if (!parse_number(text)) return text;
  const Json number = parse_json_or_null(text);
  return number.is_null() ? Json(text) : number;
}

// The patterns are those of https://yaml.org/type/, as far as PyYAML follows them.
Json yaml_1_1_scalar(const std::string& text) {
  if (text.empty() || is_spelling_of(text, {"~", "null"})) return {};
  if (is_spelling_of(text, {"true", "yes", "on"})) return true;
  if (is_spelling_of(text, {"false", "no", "off"})) return false;
  constexpr std::size_t longest_number = 100;  // A longer one is taken for text.
  if (text.size() > longest_number || !contains("0123456789+-.", text.substr(0, 1))) return text;

  static const RE2 integer("[-+]?(0b[01_]+|0[0-7_]*|0x[0-9a-fA-F_]+|[1-9][0-9_]*(:[0-5]?[0-9])*)");
  static const RE2 real(R"(([-+]?\d[\d_]*\.[\d_]*|\.\d[\d_]*)([eE][-+]\d+)?|[-+]?\d[\d_]*(:[0-5]?\d)+\.[\d_]*)");
  static const RE2 not_finite(R"([-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN))");
  static const RE2 timestamp(R"(\d{4}-\d\d-\d\d|\d{4}-\d\d?-\d\d?([Tt]|\s+)\d\d?:\d\d:\d\d.*)");
  if (RE2::FullMatch(text, timestamp)) return Json::object({{"!!timestamp", text}});
  if (RE2::FullMatch(text, not_finite)) return Json::object({{"!!float", text}});

  std::string digits = text.substr(text.starts_with('-') || text.starts_with('+') ? 1 : 0);
  std::erase(digits, '_');
  std::string number;
  if (RE2::FullMatch(text, integer)) number = decimal_integer(digits);
  if (RE2::FullMatch(text, real)) number = decimal_float(digits);
  if (number.empty()) return yaml_1_2_scalar(text);
  if (text.starts_with('-')) number.insert(0, "-");
  return {Json::Kind::number, number};
}

}  // namespace muster
