#include "base/option_values.hpp"

#include <cmath>

#include "base/format.hpp"

namespace muster {
namespace {

std::optional<bool> read_flag(const std::string& text) {
  const std::string word = upper(text);
  if (word == "TRUE" || word == "YES" || word == "ON" || word == "1") return true;
  if (word == "FALSE" || word == "NO" || word == "OFF" || word == "0") return false;
  return std::nullopt;
}

std::string whole_numbers(int low, int high) { return cat("a whole number from ", low, " to ", high); }

std::optional<int> whole_number_in(std::string_view text, int low, int high) {
  const auto value = parse_number(text);
  if (!value || *value != std::floor(*value) || *value < low || *value > high) return std::nullopt;
  return static_cast<int>(*value);
}

constexpr const char* durations = "a duration of up to a year, such as 30s, 5m or plain seconds";

std::optional<Duration> duration_in(std::string_view text) {
  static const std::map<std::string_view, Duration> units = {{"", 1s}, {"ms", 1ms}, {"s", 1s}, {"m", 1min}, {"h", 1h}};
  constexpr Duration longest = 24h * 365;
  const std::size_t digits_end = text.find_last_of("0123456789.") + 1;
  const auto amount = parse_number(text.substr(0, digits_end));
  const auto unit = units.find(trim(text.substr(digits_end)));
  if (!amount || unit == units.end()) return std::nullopt;
  const double milliseconds = *amount * static_cast<double>(unit->second.count());
  if (milliseconds < 0 || milliseconds > static_cast<double>(longest.count())) return std::nullopt;
  return Duration(std::llround(milliseconds));
}

}  // namespace

void OptionValues::add(const std::string& name, std::string value) { values_[name].push_back(std::move(value)); }

void OptionValues::add_from_environment(const std::string& name, const Environment& env) {
  std::string variable = "MUSTER_OPT_" + upper(name);
  std::ranges::replace(variable, '-', '_');
  if (has(name) || value_of(env, variable).empty()) return;
  add(name, env.at(variable));
  variables_[name] = variable;
}

std::string OptionValues::source(std::string_view name) const {
  return variables_.contains(name) ? value_of(variables_, name) : cat("--", name);
}

OptionError OptionValues::wrong_value(std::string_view name, const std::string& expected) const {
  return OptionError({std::string(name), cat(source(name), " is ", excerpt(text(name))), "expected " + expected});
}

Strings OptionValues::all(std::string_view name) const { return has(name) ? values_.find(name)->second : Strings{}; }

std::string OptionValues::text(std::string_view name, std::string_view fallback) const {
  return has(name) ? values_.find(name)->second.back() : std::string(fallback);
}

std::string OptionValues::one_of(std::string_view name, const Strings& choices) const {
  std::string value = text(name, choices.front());
  if (std::ranges::count(choices, value) == 0) throw wrong_value(name, "one of " + join(choices, ", "));
  return value;
}

bool OptionValues::flag(std::string_view name) const {
  const auto value = read_flag(text(name, "false"));
  if (!value) throw wrong_value(name, "true or false");
  return *value;
}

int OptionValues::integer(std::string_view name, int fallback, int low, int high) const {
  if (!has(name)) return fallback;
  const std::optional<int> value = whole_number_in(text(name), low, high);
  if (!value) throw wrong_value(name, whole_numbers(low, high));
  return *value;
}

double OptionValues::number(std::string_view name, double fallback, double low, double high) const {
  const auto value = has(name) ? parse_number(text(name)) : fallback;
  if (!value || *value < low || *value > high)
    throw wrong_value(name, cat("a number from ", significant(low, 6), " to ", significant(high, 6)));
  return *value;
}

Duration OptionValues::duration(std::string_view name, Duration fallback, Duration shortest) const {
  const std::optional<Duration> value = has(name) ? duration_in(text(name)) : fallback;
  if (!value) throw wrong_value(name, durations);
  if (*value < shortest) throw wrong_value(name, "at least " + duration_text(shortest));
  return *value;
}

int read_integer(std::string_view source, std::string_view text, int low, int high) {
  const std::optional<int> value = whole_number_in(text, low, high);
  if (!value) throw usage_error(source, " is ", excerpt(text), "; expected ", whole_numbers(low, high));
  return *value;
}

Duration read_duration(std::string_view source, std::string_view text) {
  const std::optional<Duration> value = duration_in(text);
  if (!value) throw usage_error(source, " is ", excerpt(text), "; expected ", durations);
  return *value;
}

}  // namespace muster
