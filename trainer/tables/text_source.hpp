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

  ByteSource source_;
  std::string pending_;
  bool utf16_ = false;
  bool big_endian_ = false;
};

/// `text` if it is UTF-8, else what it means in Windows-1252.
std::string as_utf8(std::string_view text);

}  // namespace muster::tables
