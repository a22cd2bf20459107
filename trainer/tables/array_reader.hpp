#pragma once

#include "trainer/tables/byte_source.hpp"
#include "trainer/tables/reader.hpp"

namespace muster::tables {

/// How a matrix of numbers is stored in a file, after the header.
struct ArrayLayout {
  char kind = 'f';       // as NumPy spells it: f is a float, i a signed integer and u an unsigned one
  std::size_t size = 4;  // of one value, in bytes
  bool big_endian = false;
  std::int64_t rows = 0;
  std::int64_t columns = 1;
  /// Where the values begin in a column-major file, which is read by seeking. Empty for a row-major file.
  std::optional<std::uint64_t> column_major_offset;
};

/// The rows of an IDX or .npy file.
class ArrayReader final : public Reader {
 public:
  ArrayReader(ByteSource source, const ArrayLayout& layout, std::string format);

  [[nodiscard]] const ArrayLayout& layout() const { return layout_; }
  /// Writes the current row's values to `out`, each multiplied by `scale`. Throws if one is not finite.
  void copy_row(float* out, float scale) const;
  /// The CRC-32 of the rows that have been read from the file so far.
  [[nodiscard]] std::uint32_t checksum() const { return checksum_; }

  bool next() override;
  double number(int column) override;
  std::string_view text(int column) override;
  [[nodiscard]] std::int64_t row_number() const override { return row_; }
  [[nodiscard]] std::string place_of(std::int64_t row_number) const override;
  [[nodiscard]] std::string summary() const override { return format_; }

 private:
  void read_block();
  std::size_t read_column_major_block(std::size_t rows);
  template <class T>
  void convert(const unsigned char* row, T* out, std::int64_t count, T scale) const;

  ByteSource source_;
  ArrayLayout layout_;
  std::string format_;
  std::size_t row_bytes_;
  std::vector<unsigned char> block_;  // a run of whole rows, always row-major
  std::size_t position_ = 0;          // where the current row begins in the block
  std::int64_t row_ = -1;
  std::uint32_t checksum_ = 0;
  std::string text_;
};

std::unique_ptr<ArrayReader> open_idx(const fs::path& file);
std::unique_ptr<ArrayReader> open_npy(const fs::path& file);

}  // namespace muster::tables
