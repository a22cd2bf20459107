#pragma once

#include <memory>
#include <vector>

#include "base/files.hpp"

struct gzFile_s;

namespace muster::train {

/// Reads an IDX file, gzipped or not, row by row. Every error is an input error that names the file.
class IdxReader {
 public:
  static constexpr std::int64_t most_rows = 1'000'000'000;
  static constexpr std::int64_t widest_row = 1 << 20;

  explicit IdxReader(fs::path path);

  [[nodiscard]] const fs::path& path() const { return path_; }
  [[nodiscard]] int rows() const { return rows_; }
  /// The product of all dimensions but the first.
  [[nodiscard]] int width() const { return width_; }
  [[nodiscard]] bool holds_bytes() const;

  /// Reads the next row into `out`, times `scale`, or skips it if `out` is null. The last also checks the file's end.
  void read_row(float* out, float scale = 1);
  /// Of everything read so far, unpacked.
  [[nodiscard]] std::uint32_t checksum() const { return checksum_; }

 private:
  void read_header();
  std::size_t read_bytes(unsigned char* to, std::size_t count);
  void convert_row(float* out, float scale) const;

  fs::path path_;
  std::unique_ptr<gzFile_s, int (*)(gzFile_s*)> file_;
  unsigned type_ = 0;
  int rows_ = 0;
  int width_ = 1;
  int rows_read_ = 0;
  std::vector<unsigned char> row_;
  std::uint32_t checksum_ = 0;
};

}  // namespace muster::train
