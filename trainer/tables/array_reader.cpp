#include "trainer/tables/array_reader.hpp"

#include <zlib.h>

#include <array>
#include <bit>

#include "muster/error.hpp"
#include "muster/json.hpp"

namespace muster::tables {
namespace {

constexpr std::size_t row_major_block_bytes = std::size_t{1} << 20U;
// A column-major block costs a seek for each column, so it pays to make it larger.
constexpr std::size_t column_major_block_bytes = std::size_t{32} << 20U;

template <class Stored, class T>
void convert_from(const unsigned char* bytes, bool big_endian, T* out, std::int64_t count, T scale) {
  for (std::int64_t at = 0; at < count; ++at) {
    std::array<unsigned char, sizeof(Stored)> value{};
    std::copy_n(bytes + at * sizeof(Stored), sizeof(Stored), value.begin());
    if (big_endian) std::ranges::reverse(value);
    out[at] = static_cast<T>(std::bit_cast<Stored>(value)) * scale;
  }
}

}  // namespace

ArrayReader::ArrayReader(ByteSource source, const ArrayLayout& layout, std::string format)
    : source_(std::move(source)),
      layout_(layout),
      format_(std::move(format)),
      row_bytes_(layout.size * layout.columns) {
  const std::string file = source_.path();
  if (layout.rows < 1 || layout.rows > most_rows)
    throw input_error(file, " declares ", layout.rows, " rows; expected 1 to ", most_rows);
  if (layout.columns < 1 || layout.columns > most_columns)
    throw input_error(file, " declares ", layout.columns, " values in a row; expected 1 to ", most_columns);
  if (row_bytes_ * layout.rows > source_.most_bytes())
    throw input_error(file, " is truncated; expected ", layout.rows, " rows of ", row_bytes_, " bytes");
  number_columns(layout.columns);
}

bool ArrayReader::next() {
  if (row_ + 1 == layout_.rows) {
    char extra = 0;
    const std::size_t extra_bytes = source_.read(&extra, 1);
    if (extra_bytes == 0) return false;
    throw input_error(source_.path().string(), " goes on after its last row; expected the ", layout_.rows,
                      " rows that its header declares");
  }
  ++row_;
  position_ += row_bytes_;
  if (position_ >= block_.size()) read_block();
  return true;
}

// Fills the block with one slice of each column, and returns how many bytes the file had for it.
std::size_t ArrayReader::read_column_major_block(std::size_t rows) {
  std::size_t got = 0;
  std::vector<unsigned char> values(rows * layout_.size);
  for (std::int64_t column = 0; column < layout_.columns; ++column) {
    source_.seek(*layout_.column_major_offset + (column * layout_.rows + row_) * layout_.size);
    got += source_.read(values.data(), values.size());
    for (std::size_t at = 0; at < rows; ++at)
      std::copy_n(&values[at * layout_.size], layout_.size, &block_[at * row_bytes_ + column * layout_.size]);
  }
  return got;
}

void ArrayReader::read_block() {
  const bool is_column_major = layout_.column_major_offset.has_value();
  const std::size_t block_bytes = is_column_major ? column_major_block_bytes : row_major_block_bytes;
  const auto rows = std::clamp<std::size_t>(block_bytes / row_bytes_, 1, layout_.rows - row_);
  block_.resize(rows * row_bytes_);
  position_ = 0;
  std::size_t got = 0;
  if (is_column_major) {
    got = read_column_major_block(rows);
  } else {
    got = source_.read(block_.data(), block_.size());
  }
  if (got < block_.size())
    throw input_error(source_.path().string(), " is truncated: it has ", row_ + got / row_bytes_,
                      " whole rows; expected ", layout_.rows);
  checksum_ = static_cast<std::uint32_t>(crc32_z(checksum_, block_.data(), block_.size()));
}

template <class T>
void ArrayReader::convert(const unsigned char* row, T* out, std::int64_t count, T scale) const {
  const auto is_stored_as = [&](char kind, std::size_t size) { return layout_.kind == kind && layout_.size == size; };
  const bool big_endian = layout_.big_endian;
  if (is_stored_as('f', 4)) {
    convert_from<float>(row, big_endian, out, count, scale);
  } else if (is_stored_as('f', 8)) {
    convert_from<double>(row, big_endian, out, count, scale);
  } else if (is_stored_as('u', 1)) {
    convert_from<std::uint8_t>(row, big_endian, out, count, scale);
  } else if (is_stored_as('i', 1)) {
    convert_from<std::int8_t>(row, big_endian, out, count, scale);
  } else if (is_stored_as('u', 2)) {
    convert_from<std::uint16_t>(row, big_endian, out, count, scale);
  } else if (is_stored_as('i', 2)) {
    convert_from<std::int16_t>(row, big_endian, out, count, scale);
  } else if (is_stored_as('u', 4)) {
    convert_from<std::uint32_t>(row, big_endian, out, count, scale);
  } else if (is_stored_as('i', 4)) {
    convert_from<std::int32_t>(row, big_endian, out, count, scale);
  } else if (is_stored_as('u', 8)) {
    convert_from<std::uint64_t>(row, big_endian, out, count, scale);
  } else {
    convert_from<std::int64_t>(row, big_endian, out, count, scale);
  }
}

void ArrayReader::copy_row(float* out, float scale) const {
  convert(&block_[position_], out, layout_.columns, scale);
  if (layout_.kind != 'f') return;
  const bool is_finite = std::all_of(out, out + layout_.columns, [](float value) { return std::isfinite(value); });
  if (!is_finite) throw input_error(place(), " holds NaN or infinity; expected finite numbers");
}

double ArrayReader::number(int column) {
  double value = 0;
  convert(&block_[position_ + column * layout_.size], &value, 1, 1.0);
  return std::isinf(value) ? no_number : value;
}

std::string_view ArrayReader::text(int column) {
  const double value = number(column);
  text_ = value == no_number ? "inf" : Json(value).text();
  return text_;
}

std::string ArrayReader::place_of(std::int64_t row_number) const {
  if (row_number < 0) return source_.path().string();  // No row has been read yet.
  return cat(source_.path().string(), ": row ", row_number);
}

}  // namespace muster::tables
