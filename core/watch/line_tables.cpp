// CPython has had three formats, which its Objects/lnotab_notes.txt and InternalDocs/code_objects.md describe.
#include "watch/line_tables.hpp"

namespace muster {
namespace {

// Up to 3.9: pairs of bytes. Each says that after so many more bytes of code, the line changes by so much.
std::int64_t by_changes(std::string_view table, std::int64_t offset) {
  std::int64_t line = 0;
  std::int64_t start = 0;
  for (std::size_t at = 0; at + 1 < table.size(); at += 2) {
    start += static_cast<std::uint8_t>(table[at]);
    if (start > offset) break;
    line += static_cast<std::int8_t>(table[at + 1]);
  }
  return line;
}

// In 3.10: pairs of bytes, each the length of a stretch of code and how much its line differs from the last.
std::int64_t by_stretches(std::string_view table, std::int64_t offset) {
  constexpr std::int8_t no_line = -128;
  std::int64_t line = 0;
  std::int64_t end = 0;
  for (std::size_t at = 0; at + 1 < table.size() && end <= offset; at += 2) {
    end += static_cast<std::uint8_t>(table[at]);
    const auto change = static_cast<std::int8_t>(table[at + 1]);
    if (change != no_line) line += change;
  }
  return line;
}

// Six bits to a byte, lowest first, while bit 6 is set. The lowest bit of all is the sign.
std::int64_t signed_varint(std::string_view bytes) {
  constexpr std::size_t most_bytes = 5;
  std::uint32_t value = 0;
  unsigned shift = 0;
  for (const char letter : bytes.substr(0, most_bytes)) {
    const auto byte = static_cast<std::uint8_t>(letter);
    value |= (byte & 0x3FU) << shift;
    shift += 6;
    if ((byte & 0x40U) == 0) break;
  }
  const std::int64_t size = value >> 1U;
  return (value & 1U) == 0 ? size : -size;
}

// From 3.11: entries whose first byte alone has its top bit set. That byte has four bits for the entry's form, and
// three for how many instructions it covers, less one.
std::int64_t by_locations(std::string_view table, std::int64_t offset) {
  constexpr unsigned same_line = 10;  // The next two forms are one and two lines further.
  constexpr unsigned without_columns = 13;
  constexpr unsigned long_form = 14;
  std::int64_t line = 0;
  std::int64_t end = 0;
  for (std::size_t at = 0; at < table.size() && end <= offset; ++at) {
    const auto byte = static_cast<std::uint8_t>(table[at]);
    if ((byte & 0x80U) == 0) continue;
    const unsigned form = (byte >> 3U) & 0xFU;
    if (form >= same_line && form < without_columns) line += form - same_line;
    if (form == without_columns || form == long_form) line += signed_varint(table.substr(at + 1));
    end += 2 * (std::int64_t{byte & 7U} + 1);
  }
  return line;
}

}  // namespace

int lines_below_first(std::string_view table, std::int64_t offset, int minor) {
  if (minor < 10) return static_cast<int>(by_changes(table, offset));
  if (minor == 10) return static_cast<int>(by_stretches(table, offset));
  return static_cast<int>(by_locations(table, offset));
}

}  // namespace muster
