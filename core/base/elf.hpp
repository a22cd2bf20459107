#pragma once

#include <map>

#include "base/files.hpp"

namespace muster {

/// The symbols that a 64-bit program or library defines for others, each with its place, counted from the address at
/// which the file's first byte is mapped. It is read, not loaded. Empty if it cannot be read.
std::map<std::string, std::uint64_t> exported_symbols(const fs::path& file);

/// The bytes that its header says it has, or 0 if it is no such file.
std::uint64_t declared_size(const fs::path& file);

}  // namespace muster
