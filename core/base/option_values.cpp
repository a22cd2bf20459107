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

Strings OptionValues::all(std::string_view name) const { return has(name) ? values_.find(name)->second : Strings{}; }

std::string OptionValues::text(std::string_view name, std::string_view fallback) const {
  return has(name) ? values_.find(name)->second.back() : std::string(fallback);
}

std::string OptionValues::one_of(std::string_view name, const Strings& choices) const {
  std::string value = text(name, choices.front());
  if (std::ranges::count(choices, value) == 0)
    throw usage_error(source(name), " is ", excerpt(value), "; expected one of ", join(choices, ", "));
  return value;
}

bool OptionValues::flag(std::string_view name) const {
  const auto value = read_flag(text(name, "false"));
  if (!value) throw usage_error(source(name), " is ", excerpt(text(name)), "; expected true or false");
  return *value;
}

int OptionValues::integer(std::string_view name, int fallback, int low, int high) const {
  return has(name) ? read_integer(source(name), text(name), low, high) : fallback;
}

double OptionValues::number(std::string_view name, double fallback, double low, double high) const {
  const auto value = has(name) ? parse_number(text(name)) : fallback;
  if (!value || *value < low || *value > high)
    throw usage_error(source(name), " is ", excerpt(text(name)), "; expected a number from ", significant(low, 6),
                      " to ", significant(high, 6));
  return *value;
}

Duration OptionValues::duration(std::string_view name, Duration fallback, Duration shortest) const {
  const Duration value = has(name) ? read_duration(source(name), text(name)) : fallback;
  if (value < shortest)
    throw usage_error(source(name), " is ", excerpt(text(name)), "; expected at least ", duration_text(shortest));
  return value;
}

int read_integer(std::string_view source, std::string_view text, int low, int high) {
  const auto value = parse_number(text);
  if (!value || *value != std::floor(*value) || *value < low || *value > high) {
    throw usage_error(source, " is ", excerpt(text), "; expected a whole number from ", low, " to ", high);
  }
  return static_cast<int>(*value);
}

Duration read_duration(std::string_view source, std::string_view text) {
  static const std::map<std::string_view, Duration> units = {{"", 1s}, {"ms", 1ms}, {"s", 1s}, {"m", 1min}, {"h", 1h}};
  constexpr Duration longest = 24h * 365;
  const std::size_t digits_end = text.find_last_of("0123456789.") + 1;
  const auto amount = parse_number(text.substr(0, digits_end));
  const auto unit = units.find(trim(text.substr(digits_end)));
  double milliseconds = -1;
  if (amount && unit != units.end()) milliseconds = *amount * static_cast<double>(unit->second.count());
  if (milliseconds < 0 || milliseconds > static_cast<double>(longest.count())) {
    throw usage_error(source, " is ", excerpt(text),
                      "; expected a duration of up to a year, such as 30s, 5m or plain seconds");
  }
  return Duration(std::llround(milliseconds));
}

}  // namespace muster
