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
  bool can_be_rehearsed = false;  // of an error: the platform refuses the job, but it is clear what was meant
};

namespace detail {

inline std::string snake_case(std::string_view name) {
  std::string out;
  for (const char letter : name) {
    if (letter >= 'A' && letter <= 'Z') {
      out += '_';
      out += static_cast<char>(letter - 'A' + 'a');
    } else {
      out += letter;
    }
  }
  return out;
}

// Levenshtein's distance: the fewest insertions, deletions and replacements that turn `from` into `to`. From `cuont` to
// `count` it is 2. Only one row of the usual table is kept: row[n] is the distance from the letters of `from` that have
// been read so far to the first n letters of `to`.
inline std::size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<std::size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : from) {
    std::size_t diagonal = row[0];
    ++row[0];
    for (std::size_t at = 1; at < row.size(); ++at) {
      const std::size_t deleted = row[at] + 1;
      const std::size_t inserted = row[at - 1] + 1;
      const std::size_t replaced = diagonal + (letter == to[at - 1] ? 0 : 1);
      diagonal = row[at];
      row[at] = std::min({deleted, inserted, replaced});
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
  const std::size_t most_typos = 1 + word.size() / 4;
  if (distance(*nearest) > most_typos) return "use one of " + join(choices, ", ");
  const bool user_writes_snake_case = contains(word, "_") && upper(word) != word;
  if (user_writes_snake_case) return "write " + detail::snake_case(*nearest);
  return "write " + *nearest;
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

  /// A member. A name in camelCase also finds its snake_case spelling.
  Field operator[](std::string_view name) const {
    const std::string in_snake_case = detail::snake_case(name);
    const std::string spelt = value_->has(in_snake_case) ? in_snake_case : std::string(name);
    return member((*value_)[spelt], spelt);
  }

  /// This place with another value, such as the content of the file that it names. `value` must outlive the result.
  [[nodiscard]] Field holding(const Json& value) const { return {value, *problems_, place_}; }

  /// Another place in the same file, for one that is no tree of keys.
  [[nodiscard]] Field at_place(std::string place) const { return {*value_, *problems_, std::move(place)}; }

  /// The text of a date or an infinity, which YAML 1.1 has and JSON lacks, or else "".
  [[nodiscard]] std::string tagged_text() const {
    return (*value_)["!!timestamp"].text() + (*value_)["!!float"].text();
  }

  void error(std::string message, std::string cure) const {
    problems_->push_back({true, place_, std::move(message), std::move(cure)});
  }
  /// The platform would refuse the job, but a rehearsal can go on.
  void error_in_cloud_only(std::string message, std::string cure) const {
    problems_->push_back({true, place_, std::move(message), std::move(cure), true});
  }
  void warn(std::string message, std::string cure) const {
    problems_->push_back({false, place_, std::move(message), std::move(cure)});
  }
  const Field& required(const std::string& cure) const {
    if (!*this) error("is missing", cure);
    return *this;
  }

  [[nodiscard]] std::vector<Field> members() const {
    if (!value_->is_object()) {
      if (*this) error(cat("is ", kind(), ", where a mapping belongs"), "write `key: value` lines");
      return {};
    }
    std::vector<Field> fields;
    for (const Json& item : value_->items()) fields.push_back(member(item, item.key()));
    return fields;
  }

  [[nodiscard]] std::vector<Field> items() const {
    if (!value_->is_array()) {
      if (*this) error(cat("is ", kind(), ", where a list belongs"), "write it as [first, second]");
      return {};
    }
    std::vector<Field> fields;
    for (const Json& item : value_->items()) {
      const std::string item_place = cat(place_, '[', fields.size(), ']');
      fields.emplace_back(item, *problems_, item_place);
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
    if (value_->is_null()) return std::string(fallback);
    if (!value_->is_array() && !value_->is_object()) return value_->text();
    if (!tagged_text().empty()) return tagged_text();
    error(cat("is ", kind(), ", where the platform takes a single value"), cure_for_several_values());
    return std::string(fallback);
  }

  /// Likewise, for a platform that refuses a number, a boolean or a date where it wants text.
  std::string quoted_text() const {
    std::string written = text();
    const Json::Kind kind = value_->kind();
    if (kind == Json::Kind::number)
      error_in_cloud_only(cat("is the number ", written, ", where text belongs"), "put it in quotes");
    if (kind == Json::Kind::boolean)
      error_in_cloud_only(cat("is read as ", written, ", where text belongs"), "put it in quotes");
    if (!tagged_text().empty())
      error_in_cloud_only(cat("is ", written, ", which YAML does not read as text"), "put it in quotes");
    return written;
  }

  [[nodiscard]] Strings quoted_texts() const {
    Strings all;
    for (const Field& item : items()) all.push_back(item.quoted_text());
    return all;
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
    if (found != known.end()) return *found;
    if (!written.empty()) error("is " + excerpt(written), suggest(written, known));
    return "";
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
    const bool is_whole = value && *value == std::floor(*value);
    if (is_whole && *value >= low && *value <= high) return static_cast<int>(*value);
    if (!written.empty()) error("is " + excerpt(written), cat("write a whole number from ", low, " to ", high));
    return fallback;
  }

 private:
  [[nodiscard]] Field member(const Json& value, std::string_view name) const {
    return {value, *problems_, cat(place_, place_.empty() ? "" : ".", name)};
  }
  [[nodiscard]] std::string cure_for_several_values() const {
    if (place_.ends_with(']')) return "quote it, and parse the text in the program; or splice its items in";
    const std::vector<Json>& items = value_->items();
    const bool only_wraps_a_value = items.size() == 1 && !items.front().text().empty();
    if (only_wraps_a_value) return cat("write the value itself, as in `", key(), ": ", items.front().text(), '`');
    return "write a single value; if the program is to parse it, put it in quotes";
  }
  [[nodiscard]] const char* kind() const {
    if (value_->is_array()) return "a list";
    return value_->is_object() ? "a mapping" : "a single value";
  }

  const Json* value_;
  std::vector<Problem>* problems_;
  std::string place_;
};

}  // namespace muster::kit
