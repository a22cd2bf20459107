// Finding and loading Muster's own shared libraries.
#pragma once

#include "base/environment.hpp"
#include "base/files.hpp"
#include "muster/text.hpp"

namespace muster {

/// The running program.
fs::path own_executable();

/// The folder above the bin/muster or lib/libmuster.so that this code is in. The working directory plays no part.
fs::path install_prefix();
inline fs::path library_folder() { return install_prefix() / "lib" / "muster"; }

/// The files of the backend "cpu" or "cuda", in the order in which to try them. Beside cuda.so, a package has builds
/// for other CUDA releases, such as cuda-12.so.
std::vector<fs::path> backend_files(const std::string& kind);

/// The program that reads Parquet: Muster's own copy, that of DuckDB's wheel beside Muster's, or one on the PATH.
std::optional<fs::path> find_duckdb(const Environment& env);

/// Loads a library eagerly, locally and for good, and returns the address of `symbol`, or null if it has none.
/// Throws an input error with the loader's reason.
void* load_symbol(const fs::path& library, const std::string& symbol);

}  // namespace muster
