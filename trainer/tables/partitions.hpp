// Spark, Hive and pandas store a column in the names of folders, as in sales/year=2024/city=New%20York/part-0.parquet.
#pragma once

#include "trainer/tables/reader.hpp"

namespace muster::tables {

/// Columns, each with the value that it has in all of a file's rows.
using Partition = std::vector<std::pair<std::string, std::string>>;

/// `folders` is such as year=2024/city=Oslo. Those without an equals sign are passed over.
Partition partition_of(const fs::path& folders);

/// Returns a reader that has the partition's columns after those of `source`, unless that has them itself.
std::unique_ptr<Reader> with_partition(std::unique_ptr<Reader> source, Partition partition, const ReadOptions& options);

}  // namespace muster::tables
