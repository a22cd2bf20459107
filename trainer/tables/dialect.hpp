// Works out how a text file is laid out, from its beginning.
#pragma once

#include "muster/error.hpp"
#include "trainer/tables/reader.hpp"

namespace muster::tables {

struct Dialect {
  char delimiter = ',';
  char decimal = '.';
  int lines_above = 0;  // how many lines precede the header, or the first row if there is no header
  std::size_t bytes_above = 0;
  bool decimal_is_known = true;  // false if the start of the file has only whole numbers

  /// Such as "semicolons, decimal commas".
  [[nodiscard]] std::string text() const;
};

/// What a cell says about the file's decimal mark. 1,5 can only have a decimal comma, but 1,500 could have either mark.
enum class DecimalSign : std::uint8_t { none, point, comma, either };
DecimalSign decimal_sign(std::string_view cell, char delimiter, bool points_mark_thousands);
/// The error for a cell that could have either mark. `cell` says where it is and what it holds.
Error doubtful_mark(const std::string& cell);

/// `head` is the start of the file, and `at_end` says whether that is all of it. If the layout is ambiguous, this
/// throws an input error that names the option that settles it.
Dialect detect_dialect(const std::string& file, std::string_view head, bool at_end, const ReadOptions& options);

}  // namespace muster::tables
