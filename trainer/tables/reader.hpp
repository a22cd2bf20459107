#pragma once

#include <limits>
#include <memory>
#include <span>

#include "base/files.hpp"
#include "muster/text.hpp"

namespace muster::tables {

constexpr std::int64_t most_rows = 1'000'000'000;
constexpr std::int64_t most_columns = 1 << 20;
constexpr double gap = std::numeric_limits<double>::quiet_NaN();
constexpr double no_number = std::numeric_limits<double>::infinity();

/// What overrides the detection in a text file.
struct ReadOptions {
  char delimiter = 0;
  char decimal = 0;
  std::optional<int> skip_rows;  // lines above the header
  bool no_header = false;
  Strings missing;   // further spellings of a gap
  std::string hint;  // a name that the header is expected to have
};

/// One file of a table, row by row. Every error is an input error that names the file, and where it can the line.
class Reader {
 public:
  virtual ~Reader() = default;

  /// Without a header these are 0, 1 and so on.
  [[nodiscard]] const Strings& names() const { return names_; }
  [[nodiscard]] bool has_header() const { return has_header_; }
  /// The column of that name, in any letter case if there is none in this. Without such a name, -1 is the last.
  [[nodiscard]] std::optional<int> find(const std::string& name) const;
  /// Likewise, but throws an error that lists the names. `use` says what asks for it.
  [[nodiscard]] int require(const std::string& name, std::string_view use) const;
  /// Such as "data.csv:7: column 3 (age)".
  [[nodiscard]] std::string where(int column) const;

  /// Moves to the next row. The functions below are about that row.
  virtual bool next() = 0;
  /// `gap` for a gap, and `no_number` for text.
  [[nodiscard]] virtual double number(int column) = 0;
  /// The same for several columns. In one loop the processor works on several cells at a time.
  virtual void numbers(std::span<const int> columns, double* out) {
    for (const int column : columns) *out++ = number(column);
  }
  /// As it is in the file, which may not be UTF-8.
  [[nodiscard]] virtual std::string_view text(int column) = 0;
  /// Such as "data.csv:7".
  [[nodiscard]] std::string place() const { return place_of(row_number()); }
  /// As messages count them: in text, its line.
  [[nodiscard]] virtual std::int64_t row_number() const = 0;
  [[nodiscard]] virtual std::string place_of(std::int64_t row_number) const = 0;
  /// What was detected, and so far skipped.
  [[nodiscard]] virtual std::string summary() const = 0;

 protected:
  void set_names(Strings names);
  void number_columns(std::size_t count);

 private:
  Strings names_;
  bool has_header_ = false;
};

/// By its name: .npy, IDX images, or else delimited text.
std::unique_ptr<Reader> open_table(const fs::path& file, const ReadOptions& options);
std::unique_ptr<Reader> open_csv(const fs::path& file, const ReadOptions& options);

/// Whether it is named as IDX files are, or is a folder that has such a file and no table.
bool is_idx(const fs::path& path);

/// The file itself, a folder's tables, or a wildcard's matches, sorted. Throws if there are none.
std::vector<fs::path> find_tables(const fs::path& path, std::string_view option);

}  // namespace muster::tables
