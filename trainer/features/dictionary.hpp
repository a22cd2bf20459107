#pragma once

#include <boost/unordered/unordered_flat_map.hpp>

#include "muster/text.hpp"
#include "trainer/features/meanings.hpp"

namespace muster::train {

/// Gives each of a column's distinct texts an id. It has a limit, so that a column of unique ids cannot fill the
/// memory. Spellings that mean the same, such as NA and null, or one word in two encodings, share an id.
class Dictionary {
 public:
  static constexpr int capacity = 65536;
  static constexpr std::size_t longest_text = 256;
  static constexpr int gap = 0;
  /// The id of a text that is too long, or that came when the dictionary was full.
  static constexpr int overflow = -1;

  /// With `keeps_doubtful`, a text such as None is a value and not a gap.
  explicit Dictionary(bool keeps_doubtful = false) : keeps_doubtful_(keeps_doubtful) {}

  /// Adds the text if it is new.
  int id_of(std::string_view cell);
  /// From now on, a new spelling gets the id of a present text that means the same.
  void match_by_meaning() { meanings_ = Meanings(texts_); }
  [[nodiscard]] bool has_matched_by_meaning() const { return has_matched_by_meaning_; }
  /// The canonical text of each id.
  [[nodiscard]] const Strings& texts() const { return texts_; }
  /// The category that a cell stands for: its text in UTF-8, or "" for a gap.
  [[nodiscard]] std::string canonical(std::string_view cell) const;

 private:
  // This lets a string_view be looked up without first being copied into a string.
  struct Hash : std::hash<std::string_view> {
    using is_transparent = void;
  };

  int add(std::string_view cell);
  int remember(std::string_view spelling, int id);

  bool keeps_doubtful_;
  // The id of every spelling seen so far. Most have at most eight bytes, and those are found faster as one word.
  boost::unordered_flat_map<std::uint64_t, int> short_ids_;
  boost::unordered_flat_map<std::string, int, Hash, std::equal_to<>> long_ids_;
  Strings texts_ = {""};
  Meanings meanings_;
  bool has_matched_by_meaning_ = false;
};

}  // namespace muster::train
