#pragma once

#include <optional>

#include "trainer/tables/byte_source.hpp"
#include "trainer/tables/decoder.hpp"

namespace muster::tables {

/// A text file without its byte order mark. It comes as UTF-8 if its encoding is given or is UTF-16, and else as it is.
class TextSource {
 public:
  /// Throws an input error that says what to do with a spreadsheet or an archive.
  TextSource(const fs::path& path, std::string encoding);

  /// What the user should know of the encoding so far, or "".
  [[nodiscard]] std::string remark() const;
  /// Appends the next piece. Returns false, appending nothing, at the end.
  bool append_to(std::string& text);

 private:
  void read_chunk(std::size_t chunk);
  void decode_to(std::string& text);

  ByteSource source_;
  std::string pending_;   // bytes that have been read from the file and not yet handed on
  std::string encoding_;  // "" if the text is handed on as it is
  std::optional<Decoder> decoder_;
  bool is_utf8_ = true;
  bool has_begun_ = false;
};

}  // namespace muster::tables
