#include "trainer/features/dictionary.hpp"

#include "trainer/tables/cells.hpp"
#include "trainer/tables/swar.hpp"

namespace muster::train {
namespace {

// Packs a text into one word, padded with zeros, if it fits. One that ends in a zero would look like a shorter one.
inline std::optional<std::uint64_t> as_word(std::string_view text) {
  if (text.size() > 8 || text.ends_with('\0')) return std::nullopt;
  if (text.size() >= 4) {
    // The first four bytes and the last four cover the text without a loop. Where they overlap, they are equal.
    const std::size_t tail_at = text.size() - 4;
    const std::uint64_t head = tables::swar::load<std::uint32_t>(text.data());
    const std::uint64_t tail = tables::swar::load<std::uint32_t>(&text[tail_at]);
    return head | (tail << (8 * tail_at));
  }
  std::uint64_t word = 0;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const std::uint64_t byte = static_cast<unsigned char>(text[at]);
    word |= byte << (8 * at);
  }
  return word;
}

}  // namespace

std::string Dictionary::canonical(std::string_view cell) const {
  if (tables::is_gap(cell) && !is_value_(cell)) return "";
  std::string text(cell);
  std::erase(text, '\0');
  return text;
}

void Dictionary::match_by_meaning(bool joins_gaps) {
  meanings_ = Meanings(texts_);
  if (!joins_gaps) return;
  const bool has_had_gap = short_ids_.contains(0);
  const auto word_for_gap = std::find_if(texts_.begin() + 1, texts_.end(), tables::is_gap);
  id_of_all_gaps_ = has_had_gap || word_for_gap == texts_.end() ? gap : static_cast<int>(word_for_gap - texts_.begin());
}

int Dictionary::id_of(std::string_view cell) {
  const std::optional<std::uint64_t> word = as_word(cell);
  if (word) {
    const auto known = short_ids_.find(*word);
    if (known != short_ids_.end()) return known->second;
  } else {
    const auto known = long_ids_.find(cell);
    if (known != long_ids_.end()) return known->second;
  }
  if (cell.size() > longest_text) return overflow;
  const bool is_full = short_ids_.size() + long_ids_.size() >= capacity;
  if (is_full && !tables::is_gap(cell)) return overflow;
  return add(cell);
}

// Gives the spelling that id unless it has one already, and returns the id that it then has.
int Dictionary::remember(std::string_view spelling, int id) {
  const std::optional<std::uint64_t> word = as_word(spelling);
  if (word) {
    const auto entry = short_ids_.try_emplace(*word, id).first;
    return entry->second;
  }
  const auto entry = long_ids_.try_emplace(std::string(spelling), id).first;
  return entry->second;
}

int Dictionary::add(std::string_view cell) {
  if (id_of_all_gaps_ && tables::is_gap(cell)) return remember(cell, *id_of_all_gaps_);
  std::string text = canonical(cell);
  const auto unused_id = static_cast<int>(texts_.size());
  const int id = remember(text, text.empty() ? gap : meanings_.find(text).value_or(unused_id));
  if (id != unused_id && texts_[id] != text) has_matched_by_meaning_ = true;
  if (cell != text) remember(cell, id);
  if (id == unused_id) texts_.push_back(std::move(text));
  return id;
}

}  // namespace muster::train
