// Reads the header of an IDX file, the format of MNIST. Everything in it is big-endian. The training images begin:
//
//   00 00 08 03    two zero bytes, the type (unsigned bytes) and the number of dimensions
//   00 00 EA 60    60000 images
//   00 00 00 1C    of 28
//   00 00 00 1C    by 28 pixels, which follow
//
// The first dimension counts the rows, and the others are flattened into columns.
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
  const std::size_t magic_bytes = source.read(word.data(), word.size());
  const unsigned type = word[2];
  const int dimensions = word[3];
  if (magic_bytes < word.size() || word[0] != 0 || word[1] != 0 || !types.contains(type) || dimensions == 0)
    throw input_error(file.string(),
                      " is not an IDX file; expected two zero bytes, a type and the number of dimensions");
  ArrayLayout layout = types.at(type);
  layout.big_endian = true;
  // Stopping at too many columns keeps their product from overflowing. ArrayReader then refuses the layout.
  for (int dimension = 0; dimension < dimensions && layout.columns <= most_columns; ++dimension) {
    const std::size_t size_bytes = source.read(word.data(), word.size());
    if (size_bytes < word.size())
      throw input_error(file.string(), " is truncated in its header; expected ", dimensions, " sizes");
    std::int64_t size = 0;
    for (const unsigned char byte : word) size = size * 256 + byte;
    if (dimension == 0) {
      layout.rows = size;
    } else {
      layout.columns *= size;
    }
  }
  return std::make_unique<ArrayReader>(std::move(source), layout, "IDX");
}

}  // namespace muster::tables
