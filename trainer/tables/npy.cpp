// .npy: a signature, a version, the header's length, and the header: a Python dict of descr, fortran_order and shape.
#include "muster/error.hpp"
#include "trainer/tables/array_reader.hpp"

namespace muster::tables {
namespace {

std::string read_header(ByteSource& source, std::uint64_t& data_position) {
  constexpr std::string_view signature = "\x93NUMPY";
  constexpr std::uint32_t longest = 65535;
  std::string start(signature.size() + 2, '\0');
  std::uint32_t size = 0;
  const bool signed_right = source.read(start.data(), start.size()) == start.size() && start.starts_with(signature);
  const std::size_t size_bytes = start[signature.size()] == 1 ? 2 : 4;
  if (!signed_right || source.read(&size, size_bytes) < size_bytes || size > longest)
    throw input_error(source.path().string(), " is not a .npy file; expected what numpy.save writes");
  std::string header(size, '\0');
  if (source.read(header.data(), size) < size) throw input_error(source.path().string(), " is truncated in its header");
  data_position = start.size() + size_bytes + size;
  return header;
}

// The text after `'key': `, up to `end`.
std::string_view entry(std::string_view header, std::string_view key, char end) {
  const std::string marker = cat('\'', key, "':");
  const auto at = header.find(marker);
  const std::string_view rest = at == std::string_view::npos ? "" : trim(header.substr(at + marker.size()));
  return rest.substr(0, rest.find(end, 1));
}

}  // namespace

std::unique_ptr<ArrayReader> open_npy(const fs::path& file) {
  ByteSource source(file);
  std::uint64_t data_position = 0;
  const std::string header = read_header(source, data_position);
  const std::string_view type = entry(header, "descr", '\'');  // such as '<f4
  if (type.size() != 4 || std::ranges::count(split("f4 f8 i1 i2 i4 i8 u1 u2 u4 u8 b1", " "), type.substr(2)) == 0)
    throw input_error(file.string(), " has the type ", excerpt(entry(header, "descr", ',')),
                      "; expected plain numbers, as after array.astype('float32')");
  ArrayLayout layout{type[2] == 'b' ? 'u' : type[2], static_cast<std::size_t>(type[3] - '0'), type[1] == '>'};

  const Strings shape = split(entry(header, "shape", ')'), "(, L");
  if (shape.size() != 2)
    throw input_error(file.string(), " has ", shape.size(),
                      " dimensions; expected 2: rows, and columns with the label among them");
  layout.rows = parse_integer(shape[0]).value_or(0);
  layout.columns = parse_integer(shape[1]).value_or(0);
  if (entry(header, "fortran_order", ',') == "True") layout.by_column_from = data_position;
  if (layout.by_column_from && source.gzipped())
    throw input_error(file.string(), " is stored column by column, which needs seeking; unpack it");
  return std::make_unique<ArrayReader>(std::move(source), layout, cat("an array of ", type.substr(2)));
}

}  // namespace muster::tables
