#include "cli/options.hpp"

#include <cmath>

#include "base/format.hpp"

namespace muster::cli {
namespace {

std::optional<bool> read_flag(const std::string& text) {
  const std::string word = upper(text);
  if (word == "TRUE" || word == "YES" || word == "ON" || word == "1") return true;
  if (word == "FALSE" || word == "NO" || word == "OFF" || word == "0") return false;
  return std::nullopt;
}

std::string replaced(std::string text, char from, char to) {
  std::ranges::replace(text, from, to);
  return text;
}

std::string variable_for(const Option& option) { return "MUSTER_OPT_" + upper(replaced(option.name, '-', '_')); }

Error unknown_option(const Options& options, const std::string& word, const std::string& name) {
  const auto similar = std::ranges::find_if(options, [&](const Option& option) {
    constexpr std::size_t stem = 3;
    return name.size() > 1 && (contains(option.name, name) || option.name.starts_with(name.substr(0, stem)));
  });
  return usage_error("unknown option ", excerpt(word),
                     similar == options.end() ? "" : cat("; did you mean --", similar->name, '?'));
}

// Takes one option off the front of `words`, and spells it as it was declared.
std::pair<std::string, std::string> take_option(const Options& options, Strings& words, Arguments::Words others) {
  const auto take = [&] {
    std::string word = std::move(words.front());
    words.erase(words.begin());
    return word;
  };
  const std::string word = take();
  const auto equals = word.find('=');
  const std::string spelt = word.substr(0, equals);
  const std::string name =
      spelt == "-h" ? "help" : replaced(spelt.substr(std::min<std::size_t>(2, spelt.size())), '_', '-');
  const auto option = std::ranges::find(options, name, &Option::name);
  if (option == options.end()) {
    if (others != Arguments::Words::ignored) throw unknown_option(options, spelt, name);
    return {};
  }
  if (equals != std::string::npos) return {name, word.substr(equals + 1)};
  if (option->value.empty()) {
    // Python's spelling only: `true` is also a command.
    return {name, !words.empty() && (words.front() == "True" || words.front() == "False") ? take() : "true"};
  }
  if (words.empty() || words.front().starts_with("--"))
    throw usage_error("--", name, " needs a value: ", option->value);
  return {name, take()};
}

}  // namespace

Options operator+(Options first, const Options& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Arguments::Arguments(const Options& options, const Strings& words, const Environment& env, Words others) {
  for (Strings left = words; !left.empty();) {
    if (left.front() != "--" && left.front().starts_with('-')) {
      if (auto [name, value] = take_option(options, left, others); !name.empty())
        values_[name].push_back(std::move(value));
    } else if (left.front() != "--" && others != Words::end_options) {
      if (others == Words::among_options) rest_.push_back(left.front());
      left.erase(left.begin());
    } else {
      rest_.insert(rest_.end(), left.begin() + (left.front() == "--" ? 1 : 0), left.end());
      break;
    }
  }
  for (const Option& option : options) {
    const std::string variable = variable_for(option);
    if (!option.from_environment || has(option.name) || value_of(env, variable).empty()) continue;
    values_[option.name] = {env.at(variable)};
    variables_[option.name] = variable;
  }
}

std::string Arguments::source(std::string_view name) const {
  return variables_.contains(name) ? value_of(variables_, name) : cat("--", name);
}

Strings Arguments::all(std::string_view name) const { return has(name) ? values_.find(name)->second : Strings{}; }

std::string Arguments::text(std::string_view name, std::string_view fallback) const {
  return has(name) ? values_.find(name)->second.back() : std::string(fallback);
}

std::string Arguments::one_of(std::string_view name, const Strings& choices) const {
  std::string value = text(name, choices.front());
  if (std::ranges::count(choices, value) == 0)
    throw usage_error(source(name), " is ", excerpt(value), "; expected one of ", join(choices, ", "));
  return value;
}

bool Arguments::flag(std::string_view name) const {
  const auto value = read_flag(text(name, "false"));
  if (!value) throw usage_error(source(name), " is ", excerpt(text(name)), "; expected true or false");
  return *value;
}

int Arguments::integer(std::string_view name, int fallback, int low, int high) const {
  return has(name) ? read_integer(source(name), text(name), low, high) : fallback;
}

double Arguments::number(std::string_view name, double fallback, double low, double high) const {
  const auto value = has(name) ? parse_number(text(name)) : fallback;
  if (!value || *value < low || *value > high)
    throw usage_error(source(name), " is ", excerpt(text(name)), "; expected a number from ", significant(low, 6),
                      " to ", significant(high, 6));
  return *value;
}

Duration Arguments::duration(std::string_view name, Duration fallback, Duration shortest) const {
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
  const auto digits_end = text.find_last_of("0123456789.") + 1;
  const auto unit = units.find(trim(text.substr(digits_end)));
  const double milliseconds = unit == units.end() ? -1
                                                  : parse_number(text.substr(0, digits_end)).value_or(-1) *
                                                        static_cast<double>(unit->second.count());
  if (milliseconds < 0 || milliseconds > static_cast<double>(longest.count())) {
    throw usage_error(source, " is ", excerpt(text),
                      "; expected a duration of up to a year, such as 30s, 5m or plain seconds");
  }
  return Duration(std::llround(milliseconds));
}

}  // namespace muster::cli
