#include "trainer/tables/reader.hpp"

#include "muster/error.hpp"

namespace muster::tables {

void Reader::set_names(Strings names) {
  names_ = std::move(names);
  has_header_ = true;
}

void Reader::number_columns(std::size_t count) {
  while (names_.size() < count) names_.push_back(cat(names_.size()));
}

void Reader::index_names() const {
  for (int column = 0; column < std::ssize(names_); ++column) {
    by_name_.emplace(names_[column], column);
    const auto [entry, is_new] = by_upper_case_.emplace(upper(names_[column]), column);
    if (!is_new) entry->second = -1;
  }
}

std::optional<int> Reader::find(const std::string& name) const {
  const std::int64_t size = std::ssize(names_);
  const std::int64_t number = parse_integer(name).value_or(size);
  // Columns that are named by their positions may be very many, so they are not searched for.
  if (number >= 0 && number < size && names_[number] == name) return number;

  if (by_name_.empty()) index_names();
  const auto exact = by_name_.find(name);
  if (exact != by_name_.end()) return exact->second;

  const auto folded = by_upper_case_.find(upper(std::string(trim(name))));
  if (folded != by_upper_case_.end() && folded->second >= 0) return folded->second;

  if (number < 0 && number >= -size) return size + number;
  return std::nullopt;
}

int Reader::require(const std::string& name, std::string_view use) const {
  constexpr std::size_t most_shown = 30;
  if (const auto column = find(name)) return *column;
  Strings shown;
  for (std::size_t at = 0; at < std::min(names_.size(), most_shown); ++at) shown.push_back(excerpt(names_[at]));
  throw input_error(place(), ": there is no column ", excerpt(name), " for ", use, "; the columns are ",
                    join(shown, ", "), names_.size() > most_shown ? " and more" : "");
}

std::string Reader::where(int column) const {
  const std::string name = excerpt(names_.at(column));
  if (!has_header_) return cat(place(), ": the column ", name);
  return cat(place(), ": column ", column + 1, " (", name, ')');
}

}  // namespace muster::tables
