#pragma once

#include <boost/unordered/unordered_flat_map.hpp>
#include <functional>

#include "muster/text.hpp"
#include "trainer/features/meanings.hpp"

namespace muster::train {

/// Gives each of a column's distinct texts an id. It has a limit, so that a column of unique ids cannot fill the
/// memory. Spellings that mean the same, such as NaN and null, share an id.
class Dictionary {
 public:
  static constexpr int capacity = 65536;
  static constexpr std::size_t longest_text = 256;
  static constexpr int gap = 0;
  /// The id of a text that is too long, or that came when the dictionary was full.
  static constexpr int overflow = -1;

  /// Says of a text that could stand for a gap, such as NA or None, whether it is a value here.
  using IsValue = std::function<bool(std::string_view)>;

  explicit Dictionary(IsValue is_value) : is_value_(std::move(is_value)) {}

  /// Adds the text if it is new.
  int id_of(std::string_view cell);
  /// From now on, a new spelling gets the id of a present text that means the same. With `joins_gaps`, all texts
  /// that could stand for a gap do.
  void match_by_meaning(bool joins_gaps);
  [[nodiscard]] bool has_matched_by_meaning() const { return has_matched_by_meaning_; }
  /// The canonical text of each id.
  [[nodiscard]] const Strings& texts() const { return texts_; }

 private:
  // This lets a string_view be looked up without first being copied into a string.
  struct Hash : std::hash<std::string_view> {
    using is_transparent = void;
  };

  /// The category that a cell stands for: its text, or "" for a gap.
  [[nodiscard]] std::string canonical(std::string_view cell) const;
  int add(std::string_view cell);
  int remember(std::string_view spelling, int id);

  IsValue is_value_;
  // The id of every spelling seen so far. Most have at most eight bytes, and those are found faster as one word.
  boost::unordered_flat_map<std::uint64_t, int> short_ids_;
  boost::unordered_flat_map<std::string, int, Hash, std::equal_to<>> long_ids_;
  Strings texts_ = {""};
  Meanings meanings_;
  std::optional<int> id_of_all_gaps_;
  bool has_matched_by_meaning_ = false;
};

}  // namespace muster::train
