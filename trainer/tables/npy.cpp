// Reads the header of a .npy file. numpy.save writes a 1000 x 9 matrix of floats like this:
//
//   \x93NUMPY \x01 \x00    the signature, and the format's major and minor version
//   \x76 \x00              the length of the text below: two bytes in version 1, and four in later ones
//   {'descr': '<f4', 'fortran_order': False, 'shape': (1000, 9), }
//
// The text is a Python dict, padded with blanks. The values follow it.
#include "muster/error.hpp"
#include "trainer/tables/array_reader.hpp"

namespace muster::tables {
namespace {

struct NpyHeader {
  std::string dict;
  std::uint64_t data_offset;
};

NpyHeader read_npy_header(ByteSource& source) {
  constexpr std::string_view signature = "\x93NUMPY";
  constexpr std::size_t version_bytes = 2;
  constexpr std::uint32_t longest_dict = 65535;
  const std::string file = source.path();
  const auto not_npy = [&] { return input_error(file, " is not a .npy file; expected what numpy.save writes"); };

  std::string start(signature.size() + version_bytes, '\0');
  const std::size_t start_read = source.read(start.data(), start.size());
  if (start_read < start.size() || !start.starts_with(signature)) throw not_npy();

  const char major_version = start[signature.size()];
  const std::size_t length_bytes = major_version == 1 ? 2 : 4;
  std::uint32_t length = 0;
  const std::size_t length_read = source.read(&length, length_bytes);
  if (length_read < length_bytes || length > longest_dict) throw not_npy();

  std::string dict(length, '\0');
  const std::size_t dict_read = source.read(dict.data(), length);
  if (dict_read < length) throw input_error(file, " is truncated in its header");
  return {dict, start.size() + length_bytes + length};
}

// The text after `'key':`, up to the next `end`. The value's first letter never ends it, so an opening quote is kept.
std::string_view dict_value(std::string_view dict, std::string_view key, char end) {
  const std::string marker = cat('\'', key, "':");
  const auto at = dict.find(marker);
  if (at == std::string_view::npos) return "";
  const std::string_view rest = trim(dict.substr(at + marker.size()));
  return rest.substr(0, rest.find(end, 1));
}

}  // namespace

std::unique_ptr<ArrayReader> open_npy(const fs::path& file) {
  ByteSource source(file);
  const NpyHeader header = read_npy_header(source);

  // A type such as '<f4 has the opening quote, the byte order, the kind and the size.
  const std::string_view type = dict_value(header.dict, "descr", '\'');
  const Strings known_types = {"f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "b1"};
  if (type.size() != 4 || std::ranges::count(known_types, type.substr(2)) == 0)
    throw input_error(file.string(), " has the type ", excerpt(dict_value(header.dict, "descr", ',')),
                      "; expected plain numbers, as after array.astype('float32')");
  ArrayLayout layout;
  layout.big_endian = type[1] == '>';
  layout.kind = type[2] == 'b' ? 'u' : type[2];  // A boolean is a byte that is 0 or 1.
  layout.size = static_cast<std::size_t>(type[3] - '0');

  // Python 2 wrote long integers with an L, as in (1000L, 9L).
  const Strings shape = split(dict_value(header.dict, "shape", ')'), "(, L");
  if (shape.size() != 2)
    throw input_error(file.string(), " has ", shape.size(),
                      " dimensions; expected 2: rows, and columns with the label among them");
  layout.rows = parse_integer(shape[0]).value_or(0);
  layout.columns = parse_integer(shape[1]).value_or(0);
  if (dict_value(header.dict, "fortran_order", ',') == "True") layout.column_major_offset = header.data_offset;
  if (layout.column_major_offset && source.gzipped())
    throw input_error(file.string(), " is stored column by column, which needs seeking; unpack it");
  return std::make_unique<ArrayReader>(std::move(source), layout, cat("an array of ", type.substr(2)));
}

}  // namespace muster::tables
