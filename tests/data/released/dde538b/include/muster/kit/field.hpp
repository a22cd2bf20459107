// Reads a job file while noting everything that is wrong with it, so that one pass finds every problem.
#pragma once

#include <limits>
#include <numeric>

#include "muster/json.hpp"
#include "muster/topology.hpp"

namespace muster::kit {

struct Problem {
  bool is_error = true;  // else a warning
  std::string place;     // such as workerPoolSpecs[0].replicaCount; the host knows its line
  std::string message;   // the rest of a sentence that begins with the place
  std::string cure;
};

namespace detail {

inline std::string snake_case(std::string_view name) {
  std::string out;
  for (const char letter : name)
    out += letter >= 'A' && letter <= 'Z' ? cat('_', static_cast<char>(letter - 'A' + 'a')) : cat(letter);
  return out;
}

inline std::size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<std::size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : from) {
    std::size_t diagonal = row[0]++;
    for (std::size_t at = 1; at < row.size(); ++at) {
      const std::size_t replaced = diagonal + (letter == to[at - 1] ? 0 : 1);
      diagonal = std::exchange(row[at], std::min({row[at] + 1, row[at - 1] + 1, replaced}));
    }
  }
  return row.back();
}

}  // namespace detail

/// A cure for a `word` that is none of the `choices`: the nearest, or else all of them.
inline std::string suggest(const std::string& word, const Strings& choices) {
  const auto distance = [&](const std::string& choice) {
    return std::min(detail::edit_distance(upper(word), upper(choice)),
                    detail::edit_distance(word, detail::snake_case(choice)));
  };
  const auto nearest = std::ranges::min_element(choices, {}, distance);
  if (nearest == choices.end()) return "remove it";
  if (distance(*nearest) > 1 + word.size() / 4) return "use one of " + join(choices, ", ");
  return "write " + (contains(word, "_") && upper(word) != word ? detail::snake_case(*nearest) : *nearest);
}

/// A place in a job file. It may be absent. A reader that finds the wrong thing notes that and returns its fallback.
class Field {
 public:
  Field(const Json& value, std::vector<Problem>& problems, std::string place = "")
      : value_(&value), problems_(&problems), place_(std::move(place)) {}

  explicit operator bool() const { return !value_->is_null(); }
  [[nodiscard]] const Json& json() const { return *value_; }
  [[nodiscard]] const std::string& key() const { return value_->key(); }
  [[nodiscard]] const std::string& place() const { return place_; }

  /// A member. A name in camelCase also finds its snake_case twin.
  Field operator[](std::string_view name) const {
    const std::string spelt = value_->has(detail::snake_case(name)) ? detail::snake_case(name) : std::string(name);
    return member((*value_)[spelt], spelt);
  }

  void error(std::string message, std::string cure) const {
    problems_->push_back({true, place_, std::move(message), std::move(cure)});
  }
  void warn(std::string message, std::string cure) const {
    problems_->push_back({false, place_, std::move(message), std::move(cure)});
  }
  const Field& required(const std::string& cure) const {
    if (!*this) error("is missing", cure);
    return *this;
  }

  [[nodiscard]] std::vector<Field> members() const {
    if (*this && !value_->is_object())
      error(cat("is ", kind(), ", where a mapping belongs"), "write `key: value` lines");
    std::vector<Field> fields;
    for (const Json& item : value_->items()) {
      if (value_->is_object()) fields.push_back(member(item, item.key()));
    }
    return fields;
  }

  [[nodiscard]] std::vector<Field> items() const {
    if (*this && !value_->is_array())
      error(cat("is ", kind(), ", where a list belongs"), "write it as [first, second]");
    std::vector<Field> fields;
    for (const Json& item : value_->items()) {
      if (value_->is_array()) fields.emplace_back(item, *problems_, cat(place_, '[', fields.size(), ']'));
    }
    return fields;
  }

  /// Notes each member whose name is not among the blank-separated `names`.
  const Field& allow(std::string_view names) const {
    const Strings known = split(names, " ");
    for (const Field& field : members()) {
      const auto matches = [&](const auto& name) {
        return field.key() == name || field.key() == detail::snake_case(name);
      };
      if (std::ranges::none_of(known, matches))
        field.error("is not a key of this platform", suggest(field.key(), known));
    }
    return *this;
  }

  std::string text(std::string_view fallback = "") const {
    if (!value_->is_array() && !value_->is_object()) return *this ? value_->text() : std::string(fallback);
    error(cat("is ", kind(), ", where the platform takes a single value"),
          "quote it, and parse the text in the program" + std::string(in_list() ? "; or splice its items in" : ""));
    return std::string(fallback);
  }

  [[nodiscard]] Strings texts() const {
    Strings all;
    for (const Field& item : items()) all.push_back(item.text());
    return all;
  }

  /// One of the blank-separated `choices`, in their letter case, or "".
  [[nodiscard]] std::string one_of(std::string_view choices) const {
    const std::string written = text();
    const Strings known = split(choices, " ");
    const auto found = std::ranges::find(known, upper(written), upper);
    if (found == known.end() && !written.empty()) error("is " + excerpt(written), suggest(written, known));
    return found == known.end() ? "" : *found;
  }

  [[nodiscard]] double number(double fallback) const {
    const std::string written = text();
    const auto value = parse_number(written);
    if (!value && !written.empty()) error("is " + excerpt(written), "write a number");
    return value.value_or(fallback);
  }

  int integer(int fallback, int low, int high = std::numeric_limits<int>::max()) const {
    const std::string written = text();
    const auto value = parse_number(written);
    if (value && *value == std::floor(*value) && *value >= low && *value <= high) return static_cast<int>(*value);
    if (!written.empty()) error("is " + excerpt(written), cat("write a whole number from ", low, " to ", high));
    return fallback;
  }

 private:
  [[nodiscard]] Field member(const Json& value, std::string_view name) const {
    return {value, *problems_, cat(place_, place_.empty() ? "" : ".", name)};
  }
  [[nodiscard]] bool in_list() const { return place_.ends_with(']'); }
  [[nodiscard]] const char* kind() const {
    if (value_->is_array()) return "a list";
    return value_->is_object() ? "a mapping" : "a single value";
  }

  const Json* value_;
  std::vector<Problem>* problems_;
  std::string place_;
};

}  // namespace muster::kit
