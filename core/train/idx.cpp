#include "train/idx.hpp"

#include <zlib.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#include "base/fd.hpp"
#include "muster/error.hpp"

namespace muster::train {
namespace {

enum Type : unsigned {
  unsigned_byte = 0x08,
  signed_byte = 0x09,
  int16 = 0x0B,
  int32 = 0x0C,
  float32 = 0x0D,
  float64 = 0x0E
};

constexpr std::uint64_t best_compression = 1032;  // of deflate

std::size_t size_of(unsigned type) {
  switch (type) {
    case unsigned_byte:
    case signed_byte:
      return 1;
    case int16:
      return 2;
    case int32:
    case float32:
      return 4;
    case float64:
      return 8;
    default:
      return 0;
  }
}

template <class T>
T big_endian(const unsigned char* bytes) {
  std::array<unsigned char, sizeof(T)> reversed{};
  std::reverse_copy(bytes, bytes + sizeof(T), reversed.begin());
  return std::bit_cast<T>(reversed);
}

template <class T>
void convert(const unsigned char* bytes, int count, float scale, float* out) {
  for (int at = 0; at < count; ++at) out[at] = static_cast<float>(big_endian<T>(bytes + at * sizeof(T))) * scale;
}

}  // namespace

IdxReader::IdxReader(fs::path path) : path_(std::move(path)), file_(nullptr, gzclose) {
  std::error_code error;
  if (!fs::is_regular_file(path_, error))
    throw input_error("cannot read ", path_.string(), ": ", error ? error.message() : "it is not a file");
  file_.reset(gzopen(path_.c_str(), "rbe"));
  if (!file_) throw input_error("cannot read ", path_.string(), ": ", errno_text());
  gzbuffer(file_.get(), 1U << 17U);
  read_header();
}

bool IdxReader::holds_bytes() const { return type_ == unsigned_byte; }

void IdxReader::read_header() {
  std::array<unsigned char, 4> word{};
  if (read_bytes(word.data(), 4) < 4 || word[0] != 0 || word[1] != 0 || size_of(word[2]) == 0 || word[3] == 0) {
    throw input_error(path_.string(),
                      " is not an IDX file; expected two zero bytes, a type and the number of dimensions");
  }
  type_ = word[2];
  const int dimensions = word[3];
  for (int dimension = 0; dimension < dimensions; ++dimension) {
    if (read_bytes(word.data(), 4) < 4)
      throw input_error(path_.string(), " is truncated in its header; expected ", dimensions, " sizes");
    const std::int64_t size = std::int64_t{big_endian<std::uint32_t>(word.data())} * width_;
    const std::int64_t limit = dimension == 0 ? most_rows : widest_row;
    if (size == 0 || size > limit) {
      throw input_error(path_.string(), " declares ", size, dimension == 0 ? " rows" : " values in a row",
                        "; expected 1 to ", limit);
    }
    (dimension == 0 ? rows_ : width_) = static_cast<int>(size);
  }
  row_.resize(width_ * size_of(type_));
  // Before anything is allocated for what the header promises.
  const std::uint64_t declared = std::uint64_t{row_.size()} * rows_;
  const std::uint64_t on_disk = fs::file_size(path_);
  if (declared > (gzdirect(file_.get()) == 1 ? on_disk : on_disk * best_compression)) {
    throw input_error(path_.string(), " is truncated: it has ", on_disk, " bytes; expected ", rows_, " rows of ",
                      row_.size(), " bytes");
  }
}

std::size_t IdxReader::read_bytes(unsigned char* to, std::size_t count) {
  const int got = gzread(file_.get(), to, static_cast<unsigned>(count));
  if (got < static_cast<int>(count)) {
    int code = Z_OK;
    const std::string_view reason = gzerror(file_.get(), &code);
    if (code == Z_BUF_ERROR)
      throw input_error(path_.string(), " is truncated: its gzip stream stops after ", rows_read_, " rows; expected ",
                        rows_, " and an end mark");
    if (code != Z_OK) throw input_error(path_.string(), " is damaged:", reason.substr(reason.rfind(':') + 1));
  }
  checksum_ = static_cast<std::uint32_t>(crc32(checksum_, to, static_cast<unsigned>(got)));
  return static_cast<std::size_t>(got);
}

void IdxReader::read_row(float* out, float scale) {
  if (read_bytes(row_.data(), row_.size()) < row_.size()) {
    throw input_error(path_.string(), " is truncated: it has ", rows_read_, " whole rows; expected ", rows_);
  }
  if (out != nullptr) convert_row(out, scale);
  if (unsigned char extra = 0; ++rows_read_ == rows_ && read_bytes(&extra, 1) > 0) {
    throw input_error(path_.string(), " goes on after its last row; expected the ", rows_,
                      " rows that its header declares");
  }
}

void IdxReader::convert_row(float* out, float scale) const {
  switch (type_) {
    case unsigned_byte:
      return convert<std::uint8_t>(row_.data(), width_, scale, out);
    case signed_byte:
      return convert<std::int8_t>(row_.data(), width_, scale, out);
    case int16:
      return convert<std::int16_t>(row_.data(), width_, scale, out);
    case int32:
      return convert<std::int32_t>(row_.data(), width_, scale, out);
    case float32:
      convert<float>(row_.data(), width_, scale, out);
      break;
    default:
      convert<double>(row_.data(), width_, scale, out);
  }
  if (!std::all_of(out, out + width_, [](float value) { return std::isfinite(value); })) {
    throw input_error(path_.string(), ": row ", rows_read_, " holds NaN or infinity; expected finite numbers");
  }
}

}  // namespace muster::train
