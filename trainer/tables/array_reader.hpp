#pragma once

#include "trainer/tables/byte_source.hpp"
#include "trainer/tables/reader.hpp"

namespace muster::tables {

/// How a matrix of numbers lies in a file, after its header.
struct ArrayLayout {
  char kind = 'f';  // NumPy's: f, i or u
  std::size_t size = 4;
  bool big_endian = false;
  std::int64_t rows = 0;
  std::int64_t columns = 1;
  std::optional<std::uint64_t> by_column_from;  // the data's position, if it is stored column by column
};

/// The rows of an IDX or .npy file.
class ArrayReader final : public Reader {
 public:
  ArrayReader(ByteSource source, const ArrayLayout& layout, std::string format);

  [[nodiscard]] const ArrayLayout& layout() const { return layout_; }
  /// The whole row, times `scale`.
  void copy_row(float* out, float scale) const;
  /// Of the rows so far.
  [[nodiscard]] std::uint32_t checksum() const { return checksum_; }

  bool next() override;
  double number(int column) override;
  std::string_view text(int column) override;
  [[nodiscard]] std::int64_t row_number() const override { return row_; }
  [[nodiscard]] std::string place_of(std::int64_t row_number) const override;
  [[nodiscard]] std::string summary() const override { return format_; }

 private:
  void read_block();
  template <class T>
  void convert(const unsigned char* row, T* out, std::int64_t count, T scale) const;

  ByteSource source_;
  ArrayLayout layout_;
  std::string format_;
  std::size_t row_bytes_;
  std::vector<unsigned char> block_;  // whole rows
  std::size_t position_ = 0;          // of the current one
  std::int64_t row_ = -1;
  std::uint32_t checksum_ = 0;
  std::string text_;
};

std::unique_ptr<ArrayReader> open_idx(const fs::path& file);
std::unique_ptr<ArrayReader> open_npy(const fs::path& file);

}  // namespace muster::tables
