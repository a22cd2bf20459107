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

std::optional<int> Reader::find(const std::string& name) const {
  const std::int64_t size = std::ssize(names_);
  const std::int64_t number = parse_integer(name).value_or(size);
  // Columns that are named by their positions may be very many, so they are not searched for.
  if (number >= 0 && number < size && names_[number] == name) return number;

  const auto exact = std::ranges::find(names_, name);
  if (exact != names_.end()) return exact - names_.begin();

  const std::string folded = upper(std::string(trim(name)));
  if (std::ranges::count(names_, folded, upper) == 1) return std::ranges::find(names_, folded, upper) - names_.begin();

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
