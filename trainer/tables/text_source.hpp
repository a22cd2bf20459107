#pragma once

#include <optional>

#include "trainer/tables/byte_source.hpp"
#include "trainer/tables/decoder.hpp"
#include "trainer/tables/reader.hpp"

namespace muster::tables {

/// A text file as UTF-8, without its byte order mark. This is the one place where an encoding is chosen. Unless the
/// user names it, a file is UTF-16 if it begins so, UTF-8 if its first letters beyond ASCII are, and otherwise in the
/// options' `usual_encoding`.
class TextSource {
 public:
  /// Throws an input error that says what to do with a spreadsheet or an archive.
  TextSource(const fs::path& path, const ReadOptions& options);

  /// What the user should know of the encoding so far, or "".
  [[nodiscard]] const std::string& remark() const { return remark_; }
  /// Appends the next piece. Returns false, appending nothing, at the end.
  bool append_to(std::string& text);

 private:
  void read_chunk(std::size_t chunk);
  void choose_encoding();
  void use_encoding(const std::string& encoding);
  void decode_to(std::string& text);

  ByteSource source_;
  std::string usual_encoding_;
  std::string pending_;             // bytes that have been read from the file and not yet handed on
  std::optional<Decoder> decoder_;  // There is none while the file has been ASCII.
  std::string encoding_;
  std::string remark_;
  bool has_begun_ = false;
};

}  // namespace muster::tables
