// Finds the files that a path such as --data stands for, and opens each with the reader for its format.
#pragma once

#include "trainer/tables/partitions.hpp"

namespace muster::tables {

struct TableFile {
  fs::path path;
  Partition partition;
};

struct TableFiles {
  std::vector<TableFile> files;  // sorted
  Strings notes;                 // on what a folder has besides
};

/// Returns the file itself, a folder's tables, or a wildcard's matches. Throws if there are none.
/// `option` is the one that gave the path, for the error's message.
TableFiles find_tables(const fs::path& path, std::string_view option);

/// Parquet is known by its first bytes. Of other files, the name decides between .npy, IDX and delimited text.
std::unique_ptr<Reader> open_table(const TableFile& file, ReadOptions options);

/// Whether it is named as IDX files are, or is a folder that has such a file and no table.
bool is_idx(const fs::path& path);

}  // namespace muster::tables
