// IDX: two zero bytes, a type, the number of dimensions, each one's size, and then the values. All is big-endian.
#include <array>
#include <map>

#include "muster/error.hpp"
#include "trainer/tables/array_reader.hpp"

namespace muster::tables {

std::unique_ptr<ArrayReader> open_idx(const fs::path& file) {
  static const std::map<unsigned, ArrayLayout> types = {{0x08, {'u', 1}}, {0x09, {'i', 1}}, {0x0B, {'i', 2}},
                                                        {0x0C, {'i', 4}}, {0x0D, {'f', 4}}, {0x0E, {'f', 8}}};
  ByteSource source(file);
  std::array<unsigned char, 4> word{};
  if (source.read(word.data(), 4) < 4 || word[0] != 0 || word[1] != 0 || !types.contains(word[2]) || word[3] == 0)
    throw input_error(file.string(),
                      " is not an IDX file; expected two zero bytes, a type and the number of dimensions");
  ArrayLayout layout = types.at(word[2]);
  layout.big_endian = true;
  const int dimensions = word[3];
  for (int dimension = 0; dimension < dimensions && layout.columns <= most_columns; ++dimension) {
    if (source.read(word.data(), 4) < 4)
      throw input_error(file.string(), " is truncated in its header; expected ", dimensions, " sizes");
    std::int64_t size = 0;
    for (const unsigned char byte : word) size = size * 256 + byte;
    (dimension == 0 ? layout.rows : layout.columns) = size * layout.columns;
  }
  return std::make_unique<ArrayReader>(std::move(source), layout, "IDX");
}

}  // namespace muster::tables
