// Bytes in some encoding to UTF-8, by the C library's iconv.
#pragma once

#include <memory>
#include <string>

namespace muster::tables {

class Decoder {
 public:
  /// Throws a usage error if iconv does not know the encoding.
  explicit Decoder(const std::string& encoding);

  /// Takes the letters off the front of `bytes`, and appends them to `text`. Returns false if it has come to bytes that
  /// are no letter. A letter that is cut off at the end stays in `bytes` too, but is no failure.
  bool decode(std::string_view& bytes, std::string& text);

 private:
  std::unique_ptr<void, int (*)(void*)> converter_;
};

/// Whether it is UTF-8, apart from a letter that is cut off at either end.
bool is_piece_of_utf8(std::string_view text);

/// Returns `text` unchanged if it is valid UTF-8. Otherwise it is taken for Windows-1252, and converted.
std::string as_utf8(std::string_view text);

}  // namespace muster::tables
