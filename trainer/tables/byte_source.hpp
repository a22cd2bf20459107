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
  /// An upper bound on the unpacked size. It lets a reader refuse a false header before allocating anything.
  [[nodiscard]] std::uint64_t most_bytes() const;

  /// Returns how many bytes it read, which is fewer than `count` only at the end of the file.
  std::size_t read(void* to, std::size_t count);
  void seek(std::uint64_t position);

 private:
  fs::path path_;
  std::unique_ptr<gzFile_s, int (*)(gzFile_s*)> file_;
};

}  // namespace muster::tables
