// Works out how a text file is laid out, from its beginning.
#pragma once

#include "tables/reader.hpp"

namespace muster::tables {

struct Dialect {
  char delimiter = ',';
  char decimal = '.';
  int lines_above = 0;  // of the header, or of the first row if there is none
  std::size_t bytes_above = 0;

  /// Such as "semicolons, decimal commas".
  [[nodiscard]] std::string text() const;
};

/// `at_end` says whether `head` is the whole file. Throws an input error, naming the option, if that is ambiguous.
Dialect detect_dialect(const std::string& file, std::string_view head, bool at_end, const ReadOptions& options);

}  // namespace muster::tables
