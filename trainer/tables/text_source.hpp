#pragma once

#include "trainer/tables/byte_source.hpp"

namespace muster::tables {

/// A text file without its byte order mark. UTF-16 comes as UTF-8, and all else as it is.
class TextSource {
 public:
  /// Throws an input error that says what to do with a spreadsheet, an archive or Parquet.
  explicit TextSource(const fs::path& path);

  [[nodiscard]] bool is_utf16() const { return utf16_; }
  /// Appends the next piece. Returns false, appending nothing, at the end.
  bool append_to(std::string& text);

 private:
  void read_chunk(std::size_t chunk);
  void append_utf16_to(std::string& text);

  ByteSource source_;
  std::string pending_;  // bytes that have been read from the file and not yet handed on
  bool utf16_ = false;
  bool big_endian_ = false;
};

/// Returns `text` unchanged if it is valid UTF-8. Otherwise it is taken for Windows-1252, and converted.
std::string as_utf8(std::string_view text);

}  // namespace muster::tables
