#include "trainer/features/column_fit.hpp"

#include "trainer/tables/cells.hpp"
#include "trainer/tables/swar.hpp"
#include "trainer/tables/text_source.hpp"

namespace muster::train {
namespace {

// The text itself, padded with zeros, if one word can hold it.
inline std::optional<std::uint64_t> as_word(std::string_view text) {
  if (text.size() > 8 || text.ends_with('\0')) return std::nullopt;
  if (text.size() >= 4) {
    const auto four_at = [&](std::size_t at) {
      return std::uint64_t{tables::swar::load<std::uint32_t>(&text[at])} << 8 * at;
    };
    return four_at(0) | four_at(text.size() - 4);
  }
  std::uint64_t word = 0;
  for (std::size_t at = 0; at < text.size(); ++at)
    word |= std::uint64_t{static_cast<unsigned char>(text[at])} << 8 * at;
  return word;
}

}  // namespace

std::string Dictionary::canonical(std::string_view cell) const {
  if (tables::is_gap(cell) && (!keeps_doubtful_ || !tables::is_doubtful_gap(cell))) return "";
  std::string text = tables::as_utf8(cell);
  std::erase(text, '\0');
  return text;
}

int Dictionary::id_of(std::string_view cell) {
  if (const auto word = as_word(cell)) {
    if (const auto known = short_ids_.find(*word); known != short_ids_.end()) return known->second;
  } else if (const auto known = long_ids_.find(cell); known != long_ids_.end()) {
    return known->second;
  }
  const bool is_full = short_ids_.size() + long_ids_.size() >= capacity;
  return cell.size() > longest_text || (is_full && !tables::is_gap(cell)) ? overflow : add(cell);
}

int Dictionary::add(std::string_view cell) {
  const auto remember = [&](std::string_view spelling, int id) {
    const auto word = as_word(spelling);
    return word ? short_ids_.try_emplace(*word, id).first->second
                : long_ids_.try_emplace(std::string(spelling), id).first->second;
  };
  constexpr std::size_t many = 2048;  // Most likely an id, and growing is slow.
  if (short_ids_.size() == many) short_ids_.reserve(capacity);
  if (long_ids_.size() == many) long_ids_.reserve(capacity);
  if (texts_.size() == many) texts_.reserve(capacity);
  std::string text = canonical(cell);
  const int id = remember(text, text.empty() ? gap : static_cast<int>(texts_.size()));
  if (cell != text) remember(cell, id);
  if (id == std::ssize(texts_)) texts_.push_back(std::move(text));
  return id;
}

Error not_a_number(tables::Reader& reader, int column, std::string_view cure) {
  return input_error(reader.where(column), " has ", excerpt(reader.text(column)), ", but the column holds numbers; ",
                     cure);
}

double ColumnFit::read_unusual(tables::Reader& reader, int column, double value) {
  if (std::isnan(value)) return value;
  if (value != tables::no_number) {
    if (std::abs(value) > largest) throw input_error(reader.where(column), " is beyond the range of 32-bit floats");
    kind_ = Kind::number;
    return pivot_ = value;
  }
  if (kind_ == Kind::number)
    throw not_a_number(
        reader, column,
        cat("mend it, or pass --missing with that text, --categorical ", excerpt(name_), " or --decimal"));
  kind_ = Kind::text;
  return read_text(reader, column);
}

double ColumnFit::read_text(tables::Reader& reader, int column) {
  const int id = dictionary_.id_of(reader.text(column));
  return id == Dictionary::gap ? tables::gap : id;
}

void ColumnFit::count_category(int id) {
  if (id == Dictionary::overflow) {
    cut_ = true;
  } else {
    if (id >= std::ssize(counts_)) counts_.resize(texts().size());
    ++counts_[id];
  }
}

Column ColumnFit::finish(int max_categories) {
  if (kind_ != Kind::text) {
    if (count_ == 0) return {name_};
    offset_ = sum_ / static_cast<double>(count_);
    const double mean_square = squares_ / static_cast<double>(count_);
    constexpr double rounding = 1e-13;
    if (const double variance = mean_square - offset_ * offset_; variance > mean_square * rounding)
      deviation_ = std::sqrt(variance);
    return {name_, pivot_ + offset_, deviation_};
  }
  counts_.resize(texts().size());
  counts_[Dictionary::gap] = gaps_;
  std::vector<std::size_t> ids;
  for (std::size_t id = 0; id < counts_.size(); ++id) {
    if (counts_[id] > 1) ids.push_back(id);
  }
  std::ranges::sort(ids, [&](std::size_t a, std::size_t b) {
    return std::tie(counts_[b], texts()[a]) < std::tie(counts_[a], texts()[b]);
  });
  ids.resize(std::min<std::size_t>(ids.size(), max_categories));
  cut_ = cut_ || std::ssize(ids) + std::ranges::count(counts_, 0) < std::ssize(counts_);

  Strings categories;
  codes_.assign(counts_.size() + 1, static_cast<float>(ids.size()));
  for (const std::size_t id : ids) {
    codes_[id + 1] = static_cast<float>(categories.size());
    categories.push_back(texts()[id]);
  }
  return {.name = name_, .categories = categories};
}

}  // namespace muster::train
