// DuckDB's program reads Parquet for Muster. Its makers put it on PyPI, and a damaged file can crash only it.
#pragma once

#include "base/files.hpp"
#include "process/spawn.hpp"
#include "trainer/tables/records.hpp"

namespace muster::tables {

/// The rows of some queries of one Parquet file, which they know as `file`. Every error is an input error.
class DuckQueries {
 public:
  DuckQueries(const fs::path& file, const Strings& queries);
  DuckQueries(const DuckQueries&) = delete;
  DuckQueries& operator=(const DuckQueries&) = delete;
  ~DuckQueries();

  /// Returns false after the last query's last row.
  bool next();
  /// As DuckDB spells them, with "" for a null.
  [[nodiscard]] const std::vector<std::string_view>& cells() const { return record_.fields(); }

 private:
  void read_more();
  Exit await_exit();

  Spawned process_;
  std::string buffer_;
  std::string_view rest_;  // the part of the buffer that has not been parsed
  bool has_exited_ = false;
  Record record_;
};

}  // namespace muster::tables
