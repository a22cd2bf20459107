// Finding and loading Muster's own shared libraries.
#pragma once

#include "base/files.hpp"

namespace muster {

/// The running program.
fs::path own_executable();

/// lib/muster of the tree that this program is in. The working directory plays no part.
fs::path library_folder();

/// Loads a library eagerly, locally and for good, and returns the address of `symbol`, or null if it has none.
/// Throws an input error with the loader's reason.
void* load_symbol(const fs::path& library, const std::string& symbol);

}  // namespace muster
