// Works out how a text file is laid out, from its beginning.
#pragma once

#include "muster/error.hpp"
#include "trainer/tables/reader.hpp"

namespace muster::tables {

struct Dialect {
  char delimiter = ',';
  char decimal = '.';
  int lines_above = 0;  // of the header, or of the first row if there is none
  std::size_t bytes_above = 0;
  bool decimal_is_known = true;  // Not if the beginning has only whole numbers.

  /// Such as "semicolons, decimal commas".
  [[nodiscard]] std::string text() const;
};

/// 1,5 can only have a decimal comma, but 1,500 could have either mark.
enum class DecimalSign : std::uint8_t { none, point, comma, either };
DecimalSign decimal_sign(std::string_view cell, char delimiter);
/// `cell` says where it is and what it has.
Error doubtful_mark(const std::string& cell);

/// `at_end` says whether `head` is the whole file. Throws an input error, naming the option, if that is ambiguous.
Dialect detect_dialect(const std::string& file, std::string_view head, bool at_end, const ReadOptions& options);

}  // namespace muster::tables
