// Reads a Parquet file. Its cells are spelt as DuckDB does: 0.1 for a 32-bit float, 12.50 for a decimal,
// 2024-03-05 14:30:00, true.
#include "muster/error.hpp"
#include "trainer/tables/cells.hpp"
#include "trainer/tables/duckdb.hpp"
#include "trainer/tables/reader.hpp"

namespace muster::tables {
namespace {

bool is_floating(std::string_view type) { return type == "DOUBLE" || type == "FLOAT"; }

// `type` is DuckDB's name for it, such as UINTEGER, DECIMAL(9,2) or VARCHAR[].
ColumnType column_type_of(std::string_view type) {
  const bool is_nested = type.ends_with(']') || type.starts_with("STRUCT") || type.starts_with("MAP");
  if (is_nested || type == "BLOB") return ColumnType::unusable;
  if (is_floating(type) || type.ends_with("INT") || type.ends_with("INTEGER") || type.starts_with("DECIMAL"))
    return ColumnType::number;
  return type == "DATE" || type.starts_with("TIMESTAMP") ? ColumnType::date : ColumnType::text;
}

class ParquetReader final : public Reader {
 public:
  ParquetReader(const fs::path& file, const ReadOptions& options)
      : file_(file),
        missing_(options.missing),
        // The second query's row has one cell, which tells that the columns' names are over.
        rows_(file, {"SELECT column_name, column_type FROM (DESCRIBE file)", "SELECT 1", "FROM file"}) {
    Strings names;
    while (rows_.next() && rows_.cells().size() == 2) {
      names.emplace_back(rows_.cells().front());
      types_.push_back(column_type_of(rows_.cells().back()));
      is_floating_.push_back(is_floating(rows_.cells().back()));
    }
    set_names(std::move(names));
  }

  bool next() override {
    try {
      if (!rows_.next()) return false;
    } catch (const Error& error) {
      throw input_error("cannot read ", file_, ": ", error.what());
    }
    ++row_number_;
    if (rows_.cells().size() != names().size())
      throw input_error("cannot read ", place(), ": DuckDB's output is no CSV");
    return true;
  }

  [[nodiscard]] ColumnType type_of(int column) const override { return types_[column]; }

  double number(int column) override {
    const std::string_view cell = text(column);
    if (const std::optional<double> value = read_number(cell, '.')) return *value;
    return is_gap(cell) ? gap : no_number;
  }

  std::string_view text(int column) override {
    const std::string_view cell = written_text(column);
    return std::ranges::count(missing_, cell) > 0 ? "" : cell;
  }

  std::string_view written_text(int column) override {
    if (types_[column] == ColumnType::unusable)
      throw input_error(where(column), " holds lists, records or bytes; leave it out with --drop");
    std::string_view cell = rows_.cells()[column];
    // pandas makes doubles of a column of ids that has a gap, and they should stay the same categories.
    if (is_floating_[column] && cell.ends_with(".0")) cell.remove_suffix(2);
    return cell;
  }

  [[nodiscard]] std::int64_t row_number() const override { return row_number_; }
  [[nodiscard]] std::string place_of(std::int64_t row_number) const override {
    return row_number == 0 ? file_ : cat(file_, ", row ", row_number);
  }
  [[nodiscard]] std::string summary() const override { return "Parquet"; }

 private:
  std::string file_;
  Strings missing_;
  DuckQueries rows_;
  std::vector<ColumnType> types_;
  std::vector<bool> is_floating_;
  std::int64_t row_number_ = 0;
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
