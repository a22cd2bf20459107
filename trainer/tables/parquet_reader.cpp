// Reads a Parquet file so that each cell means what it would in a CSV file. Doubles and integers are fetched as they
// are, and all else as DuckDB spells it: 0.1 for a 32-bit float, 12.50 for a decimal, 2024-03-05 14:30:00, true.
#include <charconv>
#include <cmath>

#include "muster/error.hpp"
#include "trainer/tables/cells.hpp"
#include "trainer/tables/duckdb.hpp"
#include "trainer/tables/reader.hpp"

namespace muster::tables {
namespace {

enum class Fetched : std::uint8_t { as_double, as_bigint, as_varchar, as_spelt_float, not_at_all };

Fetched way_to_fetch(std::string_view type) {
  static const Strings integers = {"TINYINT", "SMALLINT", "INTEGER", "BIGINT", "UTINYINT", "USMALLINT", "UINTEGER"};
  if (type == "DOUBLE") return Fetched::as_double;
  if (type == "FLOAT") return Fetched::as_spelt_float;
  if (std::ranges::count(integers, type) > 0) return Fetched::as_bigint;
  const bool is_nested = type.ends_with(']') || type.starts_with("STRUCT") || type.starts_with("MAP");
  return is_nested || type == "BLOB" ? Fetched::not_at_all : Fetched::as_varchar;
}

// Columns are selected by their numbers, so that no name becomes part of a statement.
std::string selection_of(std::size_t number, Fetched way) {
  if (way == Fetched::not_at_all) return "NULL::BIGINT";
  if (way == Fetched::as_double) return cat('#', number);
  return cat('#', number, way == Fetched::as_bigint ? "::BIGINT" : "::VARCHAR");
}

// DuckDB would take a wildcard for one, and a relative path such as s3://a for a URL.
std::string as_pattern(const fs::path& file) {
  std::string pattern;
  for (const char letter : fs::absolute(file).string()) {
    const bool is_wildcard = letter == '*' || letter == '?' || letter == '[';
    pattern += is_wildcard ? cat('[', letter, ']') : cat(letter);
  }
  return pattern;
}

class ParquetReader final : public Reader {
 public:
  ParquetReader(const fs::path& file, const ReadOptions& options) : file_(file), missing_(options.missing) {
    const std::string source = " FROM read_parquet(?, hive_partitioning = false)";
    Strings names;
    Strings selections;
    DuckQuery description("SELECT column_name, column_type FROM (DESCRIBE SELECT *" + source + ')', as_pattern(file));
    while (description.fetch_chunk()) {
      for (std::size_t row = 0; row < description.rows(); ++row) {
        names.emplace_back(description.as_varchar(0, row));
        ways_.push_back(way_to_fetch(description.as_varchar(1, row)));
        selections.push_back(selection_of(names.size(), ways_.back()));
      }
    }
    set_names(std::move(names));
    query_.emplace(cat("SELECT ", join(selections, ", "), source), as_pattern(file));
  }

  bool next() override {
    ++row_number_;
    ++row_;
    while (row_ >= query_->rows()) {
      row_ = 0;
      try {
        if (!query_->fetch_chunk()) return false;
      } catch (const Error& error) {
        throw input_error("cannot read ", place(), ": ", error.what());
      }
    }
    return true;
  }

  double number(int column) override {
    const Fetched way = ways_[column];
    if (missing_.empty() && !query_->is_null(column, row_)) {
      if (way == Fetched::as_bigint) return static_cast<double>(query_->as_bigint(column, row_));
      if (way == Fetched::as_double && !std::isinf(query_->as_double(column, row_)))
        return query_->as_double(column, row_);
    }
    const std::string_view cell = text(column);
    if (is_gap(cell)) return gap;
    return read_number(cell, '.').value_or(no_number);
  }

  std::string_view text(int column) override {
    const std::string_view cell = trim(written_text(column));
    return std::ranges::count(missing_, cell) > 0 ? "" : cell;
  }

  std::string_view written_text(int column) override {
    const Fetched way = ways_[column];
    if (way == Fetched::not_at_all)
      throw input_error(where(column), " holds lists, records, bytes or 16-bit floats; leave it out with --drop");
    if (query_->is_null(column, row_)) return "";
    if (way == Fetched::as_varchar) return query_->as_varchar(column, row_);
    if (way == Fetched::as_spelt_float) {
      // A whole one is spelt as a whole double is, so that parts of either type have the same categories.
      const std::string_view cell = query_->as_varchar(column, row_);
      return cell.ends_with(".0") ? cell.substr(0, cell.size() - 2) : cell;
    }
    if (way == Fetched::as_bigint) return spelt(query_->as_bigint(column, row_));
    // pandas makes doubles of a column of ids that has a gap.
    constexpr double largest_exact = 0x1p53;
    const double value = query_->as_double(column, row_);
    const bool is_whole = value == std::floor(value) && std::abs(value) <= largest_exact;
    return is_whole ? spelt(static_cast<std::int64_t>(value)) : spelt(value);
  }

  [[nodiscard]] std::int64_t row_number() const override { return row_number_; }
  [[nodiscard]] std::string place_of(std::int64_t row_number) const override {
    return row_number == 0 ? file_ : cat(file_, ", row ", row_number);
  }
  [[nodiscard]] std::string summary() const override { return "Parquet"; }

 private:
  std::string_view spelt(auto value) {
    const char* end = std::to_chars(spelling_.begin(), spelling_.end(), value).ptr;
    return {spelling_.data(), end};
  }

  std::string file_;
  Strings missing_;
  std::vector<Fetched> ways_;  // by column
  std::optional<DuckQuery> query_;
  std::size_t row_ = 0;  // within the chunk
  std::int64_t row_number_ = 0;
  std::array<char, 32> spelling_{};
};

}  // namespace

std::unique_ptr<Reader> open_parquet(const fs::path& file, const ReadOptions& options) {
  try {
    return std::make_unique<ParquetReader>(file, options);
  } catch (const Error& error) {
    throw input_error("cannot read ", file.string(), ": ", error.what());
  }
}

}  // namespace muster::tables
