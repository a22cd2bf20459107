// Finds the files that a path such as --data stands for, and opens each with the reader for its format.
#pragma once

#include "trainer/tables/reader.hpp"

namespace muster::tables {

/// Returns the file itself, a folder's tables, or a wildcard's matches, sorted. Throws if there are none.
/// `option` is the one that gave the path, for the error's message.
std::vector<fs::path> find_tables(const fs::path& path, std::string_view option);

/// The file's name decides whether it is read as .npy, as IDX or as delimited text.
std::unique_ptr<Reader> open_table(const fs::path& file, const ReadOptions& options);

/// Whether it is named as IDX files are, or is a folder that has such a file and no table.
bool is_idx(const fs::path& path);

}  // namespace muster::tables
