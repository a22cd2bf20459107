// The little of DuckDB that reading Parquet needs. Its library is large, so it is loaded only when a query is first
// made.
#pragma once

#include <duckdb.h>

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

namespace muster::tables {

/// A query's result, which is fetched in chunks of some thousand rows. Every error is an input error.
class DuckQuery {
 public:
  /// `argument` takes the place of the statement's one question mark.
  DuckQuery(const std::string& statement, const std::string& argument);

  /// Returns false at the end.
  bool fetch_chunk();
  [[nodiscard]] std::size_t rows() const { return rows_; }

  // The cells of the chunk, which must be read as the type that the statement gave them.
  [[nodiscard]] bool is_null(std::size_t column, std::size_t row) const;
  [[nodiscard]] double as_double(std::size_t column, std::size_t row) const;
  [[nodiscard]] std::int64_t as_bigint(std::size_t column, std::size_t row) const;
  [[nodiscard]] std::string_view as_varchar(std::size_t column, std::size_t row) const;

 private:
  struct Vector {
    const void* values;
    const std::uint64_t* validity;  // a bit for each row; null if no value is null
  };

  // Each is destroyed before the one above it.
  std::shared_ptr<duckdb_connection> connection_;
  std::shared_ptr<duckdb_prepared_statement> statement_;
  std::shared_ptr<duckdb_result> result_;
  std::shared_ptr<duckdb_data_chunk> chunk_;
  std::vector<Vector> vectors_;
  std::size_t rows_ = 0;
};

}  // namespace muster::tables
