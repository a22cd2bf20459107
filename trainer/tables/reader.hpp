#pragma once

#include <limits>
#include <memory>
#include <set>
#include <span>
#include <unordered_map>

#include "base/files.hpp"
#include "muster/text.hpp"
#include "trainer/tables/dates.hpp"

namespace muster::tables {

constexpr std::int64_t most_rows = 1'000'000'000;
constexpr std::int64_t most_columns = 1 << 20;
/// What Reader::number returns for a cell without a value, such as "" or NA.
constexpr double gap = std::numeric_limits<double>::quiet_NaN();
/// What it returns for a cell that holds text. A number that it reads is always finite, so this is unambiguous.
constexpr double no_number = std::numeric_limits<double>::infinity();

/// What the user has said about a text file's layout. Whatever is left at its default is detected.
struct ReadOptions {
  char delimiter = 0;
  char decimal = 0;
  std::optional<int> skip_rows;  // lines above the header
  bool no_header = false;
  Strings missing;            // further spellings of a gap
  std::string expected_name;  // a column that the header should have, which helps to find the header
  std::string encoding;
  std::string usual_encoding = "Windows-1252";  // of a file that is neither UTF-8 nor UTF-16
  DateOrder date_order = DateOrder::unknown;
  bool points_mark_thousands = false;      // in a cell such as 5.000, unless other cells show that they do not
  bool keeps_empty_rows = false;           // Otherwise a row whose cells are all empty is skipped.
  std::set<std::int64_t> lines_of_totals;  // They are skipped.
};

/// What a file's format says that a column holds. Text files say nothing.
enum class ColumnType : std::uint8_t { unknown, number, date, text, unusable };

/// One file of a table, row by row. Every error is an input error that names the file, and where it can the line.
class Reader {
 public:
  virtual ~Reader() = default;

  /// Without a header these are 0, 1 and so on.
  [[nodiscard]] const Strings& names() const { return names_; }
  [[nodiscard]] bool has_header() const { return has_header_; }
  /// Finds a column by its exact name, or else by that name in another letter case. If no column has the name and it
  /// is a negative number, it counts from the end, so that -1 is the last column.
  [[nodiscard]] std::optional<int> find(const std::string& name) const;
  /// Like find(), but throws an error that lists the columns. `use` says what the column is needed for.
  [[nodiscard]] int require(const std::string& name, std::string_view use) const;
  /// Such as "data.csv:7: column 3 (age)".
  [[nodiscard]] std::string where(int column) const;

  [[nodiscard]] virtual ColumnType type_of(int /*column*/) const { return ColumnType::unknown; }

  /// Moves to the next row. The functions below are about that row.
  virtual bool next() = 0;
  /// Returns `gap` for a cell without a value, and `no_number` for one with text.
  [[nodiscard]] virtual double number(int column) = 0;
  /// Reads several columns as number() does. A reader can do that in one loop, in which the processor overlaps cells.
  virtual void numbers(std::span<const int> columns, double* out) {
    for (std::size_t at = 0; at < columns.size(); ++at) out[at] = number(columns[at]);
  }
  /// In UTF-8.
  [[nodiscard]] virtual std::string_view text(int column) = 0;
  /// Likewise, but even if --missing makes the cell a gap.
  [[nodiscard]] virtual std::string_view written_text(int column) { return text(column); }
  /// Such as "data.csv:7".
  [[nodiscard]] std::string place() const { return place_of(row_number()); }
  /// The number by which messages refer to the row. In a text file that is its line.
  [[nodiscard]] virtual std::int64_t row_number() const = 0;
  [[nodiscard]] virtual std::string place_of(std::int64_t row_number) const = 0;
  /// Says for the user what was detected, and what has been skipped so far.
  [[nodiscard]] virtual std::string summary() const = 0;
  /// Whether a cell such as 5.000 has been read as five thousand, where by itself it would have been five.
  [[nodiscard]] virtual bool had_points_for_thousands() const { return false; }

 protected:
  void set_names(Strings names);
  void number_columns(std::size_t count);

 private:
  void index_names() const;

  Strings names_;
  bool has_header_ = false;
  // The first search fills these in. A name that two columns share in upper case has -1.
  mutable std::unordered_map<std::string_view, int> by_name_;
  mutable std::unordered_map<std::string, int> by_upper_case_;
};

std::unique_ptr<Reader> open_csv(const fs::path& file, const ReadOptions& options);
std::unique_ptr<Reader> open_parquet(const fs::path& file, const ReadOptions& options);

}  // namespace muster::tables
