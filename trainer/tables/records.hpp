#pragma once

#include <deque>
#include <string>
#include <vector>

namespace muster::tables {

/// One record of delimited text, quoted as RFC 4180 says. Blanks around a field are not part of it.
class Record {
 public:
  enum class Result : std::uint8_t { whole, needs_more, text_after_quote };

  /// Takes the first record off `text`, if all of it is there. `at_end` says that no more text will come. The last
  /// record then needs no line break, and needs_more means that a quote is never closed. The fields may point into
  /// `text`, so they are valid only as long as it is.
  Result take(std::string_view& text, char delimiter, bool at_end);

  /// After a failure, these are the fields before the one at fault.
  [[nodiscard]] const std::vector<std::string_view>& fields() const { return fields_; }
  /// The number of fields without the empty ones at the end.
  [[nodiscard]] std::size_t filled_size() const;
  /// How many lines the record spans, which is more than one if it has quoted line breaks.
  [[nodiscard]] int lines() const { return lines_; }

  /// Whether swar::reach bytes can be read from within any field.
  [[nodiscard]] bool is_padded() const { return is_padded_; }

 private:
  bool take_plain_line(std::string_view& text, char delimiter);
  Result take_any_record(std::string_view& text, char delimiter, bool at_end);
  std::string_view unquote(std::string_view inside);

  std::vector<std::string_view> fields_;
  std::deque<std::string> unquoted_;  // Fields point into these, and a deque does not move them as it grows.
  bool is_padded_ = false;

  int lines_ = 1;
  bool try_plain_ = true;
};

}  // namespace muster::tables
