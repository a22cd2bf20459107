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

}  // namespace muster::tables
