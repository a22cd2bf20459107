#pragma once

#include <map>

#include "base/files.hpp"
#include "muster/text.hpp"

namespace muster {

/// Where a 64-bit program or library has those of its exported symbols that are among `names`, counted from the address
/// at which its first byte is mapped. Empty if it cannot be read.
std::map<std::string, std::uint64_t> exported_symbols(const fs::path& file, const Strings& names);

}  // namespace muster
