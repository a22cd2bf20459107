#include "trainer/tables/array_reader.hpp"

#include <zlib.h>

#include <array>
#include <bit>

#include "muster/error.hpp"
#include "muster/json.hpp"

namespace muster::tables {
namespace {

template <class Stored, class T>
void convert_from(const unsigned char* bytes, bool big_endian, T* out, std::int64_t count, T scale) {
  for (std::int64_t at = 0; at < count; ++at, bytes += sizeof(Stored)) {
    std::array<unsigned char, sizeof(Stored)> value{};
    std::copy_n(bytes, sizeof(Stored), value.begin());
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
    if (char extra = 0; source_.read(&extra, 1) == 0) return false;
    throw input_error(source_.path().string(), " goes on after its last row; expected the ", layout_.rows,
                      " rows that its header declares");
  }
  ++row_;
  position_ += row_bytes_;
  if (position_ >= block_.size()) read_block();
  return true;
}

void ArrayReader::read_block() {
  const std::size_t block_bytes = std::size_t{layout_.by_column_from ? 32U : 1U} << 20U;
  const auto rows = std::clamp<std::size_t>(block_bytes / row_bytes_, 1, layout_.rows - row_);
  block_.resize(rows * row_bytes_);
  position_ = 0;
  std::size_t got = layout_.by_column_from ? 0 : source_.read(block_.data(), block_.size());
  std::vector<unsigned char> values(layout_.by_column_from ? rows * layout_.size : 0);
  for (std::int64_t column = 0; layout_.by_column_from && column < layout_.columns; ++column) {
    source_.seek(*layout_.by_column_from + (column * layout_.rows + row_) * layout_.size);
    got += source_.read(values.data(), values.size());
    for (std::size_t at = 0; at < rows; ++at)
      std::copy_n(&values[at * layout_.size], layout_.size, &block_[at * row_bytes_ + column * layout_.size]);
  }
  if (got < block_.size())
    throw input_error(source_.path().string(), " is truncated: it has ", row_ + got / row_bytes_,
                      " whole rows; expected ", layout_.rows);
  checksum_ = static_cast<std::uint32_t>(crc32_z(checksum_, block_.data(), block_.size()));
}

template <class T>
void ArrayReader::convert(const unsigned char* row, T* out, std::int64_t count, T scale) const {
  const auto from = [&]<class Stored>(Stored /*type*/) {
    convert_from<Stored>(row, layout_.big_endian, out, count, scale);
  };
  const bool is_signed = layout_.kind == 'i';
  if (layout_.kind == 'f') return layout_.size == 4 ? from(float{}) : from(double{});
  if (layout_.size == 1) return is_signed ? from(std::int8_t{}) : from(std::uint8_t{});
  if (layout_.size == 2) return is_signed ? from(std::int16_t{}) : from(std::uint16_t{});
  if (layout_.size == 4) return is_signed ? from(std::int32_t{}) : from(std::uint32_t{});
  is_signed ? from(std::int64_t{}) : from(std::uint64_t{});
}

void ArrayReader::copy_row(float* out, float scale) const {
  convert(&block_[position_], out, layout_.columns, scale);
  if (layout_.kind == 'f' && !std::all_of(out, out + layout_.columns, [](float value) { return std::isfinite(value); }))
    throw input_error(place(), " holds NaN or infinity; expected finite numbers");
}

double ArrayReader::number(int column) {
  double value = 0;
  convert(&block_[position_ + column * layout_.size], &value, 1, 1.0);
  return std::isinf(value) ? no_number : value;
}

std::string_view ArrayReader::text(int column) {
  const double value = number(column);
  return text_ = value == no_number ? "inf" : Json(value).text();
}

std::string ArrayReader::place_of(std::int64_t row_number) const {
  return cat(source_.path().string(), row_number < 0 ? "" : cat(": row ", row_number));
}

}  // namespace muster::tables
