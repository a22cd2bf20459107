// Takes the place of parquet_reader.cpp in a build that has not found DuckDB's header.
#include "muster/error.hpp"
#include "trainer/tables/reader.hpp"

namespace muster::tables {

std::unique_ptr<Reader> open_parquet(const fs::path& file, const ReadOptions& /*options*/) {
  throw input_error(
      "cannot read ", file.string(), ": Parquet needs DuckDB, and this Muster was built without its ",
      "header; use the wheel or the package, or build with DUCKDB_ROOT naming a folder that has duckdb.h");
}

}  // namespace muster::tables
