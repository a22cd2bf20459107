#pragma once

#include <memory>

#include "base/files.hpp"

struct gzFile_s;

namespace muster::tables {

/// A file's bytes, unpacked if it is gzipped. Every error is an input error that names the file.
class ByteSource {
 public:
  explicit ByteSource(fs::path path);

  [[nodiscard]] const fs::path& path() const { return path_; }
  [[nodiscard]] bool gzipped() const;
  /// More than it can possibly hold. For refusing a false header before anything is allocated.
  [[nodiscard]] std::uint64_t most_bytes() const;

  /// Fewer than `count` only at the end.
  std::size_t read(void* to, std::size_t count);
  void seek(std::uint64_t position);

 private:
  fs::path path_;
  std::unique_ptr<gzFile_s, int (*)(gzFile_s*)> file_;
};

}  // namespace muster::tables
