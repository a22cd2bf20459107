// Reads delimited text as spreadsheets and databases really write it:
//
//   Sales by region;;           a title, which is skipped
//   region;revenue;label        the header
//   North;1.234,50 €;yes        a thousands mark, a decimal comma and a currency
//   "South; ""old""";n/a;no     a quoted delimiter, doubled quotes and a gap
//   ;;                          a blank row, which is skipped
//   region;revenue;label        the header of a file that was appended, which is skipped too
//
// dialect.cpp works out the layout, records.cpp splits the text into fields, and cells.cpp reads a field's value.
#include <cmath>
#include <set>
#include <utility>

#include "base/format.hpp"
#include "muster/error.hpp"
#include "trainer/tables/cells.hpp"
#include "trainer/tables/dialect.hpp"
#include "trainer/tables/records.hpp"
#include "trainer/tables/swar.hpp"
#include "trainer/tables/text_source.hpp"

namespace muster::tables {
namespace {

constexpr std::size_t usual_head = std::size_t{1} << 20U;  // The dialect is detected in it.
constexpr std::size_t longest_record = std::size_t{16} << 20U;

// Whether there are enough lines to detect the dialect from.
bool has_a_few_lines(std::string_view text) {
  constexpr int enough_breaks = 4;
  int breaks = 0;
  for (const char letter : text) {
    if (letter == '\n' || letter == '\r') ++breaks;
    if (breaks == enough_breaks) return true;
  }
  return false;
}

class CsvReader final : public Reader {
 public:
  CsvReader(const fs::path& file, const ReadOptions& options)
      : file_(file),
        source_(file, options),
        missing_(options.missing),
        points_mark_thousands_(options.points_mark_thousands),
        keeps_empty_rows_(options.keeps_empty_rows),
        lines_of_totals_(options.lines_of_totals) {
    // A very wide table needs more than the usual head for a few lines.
    while (!at_end_ && buffer_.size() < (has_a_few_lines(buffer_) ? usual_head : longest_record)) fill();
    dialect_ = detect_dialect(file_, buffer_, at_end_, options);
    rest_.remove_prefix(dialect_.bytes_above);
    next_line_ = dialect_.lines_above + 1;
    take_record();
    if (record_.fields().size() > most_columns)
      throw input_error(place(), ": there are more than ", most_columns, " columns");
    if (options.no_header) {
      number_columns(record_.fields().size());
      row_is_waiting_ = true;
    } else {
      read_header();
    }
  }

  bool next() override {
    if (row_is_waiting_) {
      row_is_waiting_ = false;
      return true;
    }
    while (take_record()) {
      const std::size_t filled = record_.filled_size();
      if (filled == 0 && !is_row_of_gaps()) {
        ++blank_rows_;
      } else if (lines_of_totals_.contains(line_)) {
        continue;
      } else if (is_header_again()) {
        ++repeated_headers_;
      } else {
        // Empty fields past the last column are harmless, since spreadsheets pad their rows with them.
        if (filled > names().size()) throw wrong_width(filled);
        if (record_.fields().size() < names().size()) throw wrong_width(record_.fields().size());
        empty_rows_ += filled == 0 ? 1 : 0;
        return true;
      }
    }
    return false;
  }

  double number(int column) override {
    const std::string_view cell = text(column);
    if (cell.empty()) return gap;
    if (!dialect_.decimal_is_known) learn_decimal(column);
    const auto value = read_number(cell, dialect_.decimal);
    if (!value) return is_gap(cell) ? gap : no_number;
    // Among semicolons such a cell is never taken at face value, so there is nothing to remember.
    if (dialect_.decimal == ',' && dialect_.delimiter != ';' && !had_points_for_thousands_ && contains(cell, "."))
      had_points_for_thousands_ = read_number(cell, '.').has_value();
    return *value;
  }

  void numbers(std::span<const int> columns, double* out) override {
    if (!record_.is_padded() || !missing_.empty()) {
      Reader::numbers(columns, out);
      return;
    }
    const std::string_view* const cells = record_.fields().data();
    // While the decimal mark is unknown, only whole numbers may take the fast parser. It is given a line break as its
    // mark, which no cell of a padded record contains.
    const char decimal = dialect_.decimal_is_known ? dialect_.decimal : '\n';
    for (std::size_t at = 0; at < columns.size(); ++at) out[at] = swar::short_decimal(cells[columns[at]], decimal);
    // What the fast parser declined gets a loop of its own, which keeps the one above free of calls.
    for (std::size_t at = 0; at < columns.size(); ++at) {
      if (std::isnan(out[at]) && !cells[columns[at]].empty()) out[at] = number(columns[at]);
    }
  }

  std::string_view text(int column) override {
    const std::string_view cell = record_.fields()[column];
    if (missing_.empty()) return cell;
    const bool is_missing = std::ranges::find(missing_, cell) != missing_.end();
    return is_missing ? "" : cell;
  }

  std::string_view written_text(int column) override { return record_.fields()[column]; }

  [[nodiscard]] bool had_points_for_thousands() const override { return had_points_for_thousands_; }
  [[nodiscard]] std::int64_t row_number() const override { return line_; }
  [[nodiscard]] std::string place_of(std::int64_t line) const override { return cat(file_, ':', line); }

  [[nodiscard]] std::string summary() const override {
    std::string line = dialect_.text();
    if (!source_.remark().empty()) line += ", " + source_.remark();
    if (!has_header()) line += ", no header";
    if (dialect_.lines_above > 0) line += cat(", from line ", dialect_.lines_above + 1);
    if (blank_rows_ > 0) line += "; skipped " + count_of(blank_rows_, "blank row");
    if (empty_rows_ > 0) line += cat("; took ", count_of(empty_rows_, "empty row"), " for gaps in every column");
    if (!lines_of_totals_.empty()) {
      line += cat("; skipped ", count_of(std::ssize(lines_of_totals_), "row"), " of totals, the first on line ",
                  *lines_of_totals_.begin());
    }
    if (repeated_headers_ > 0) line += "; skipped " + count_of(repeated_headers_, "repeated header");
    if (multiline_rows_ > 0) {
      line += cat("; quoted line breaks in ", count_of(multiline_rows_, "row"), ", the first on line ",
                  first_multiline_row_);
    }
    return line;
  }

 private:
  // Of a record whose fields are all empty. In a table of one column, pandas writes a gap as "", and a spreadsheet as
  // a blank line.
  [[nodiscard]] bool is_row_of_gaps() const {
    if (names().size() > 1) return keeps_empty_rows_ && record_.fields().size() >= names().size();
    const bool has_rows_below = !at_end_ || rest_.find_first_not_of("\r\n") != std::string_view::npos;
    return starts_with_quote_ || (keeps_empty_rows_ && has_rows_below);
  }

  [[nodiscard]] Error wrong_width(std::size_t fields) const {
    const std::size_t first_wrong_column = std::min(fields, names().size()) + 1;
    const char* fault = fields > names().size() ? " is one too many" : " is missing";
    return input_error(place(), ": column ", first_wrong_column, fault, ": the row has ",
                       count_of(static_cast<std::int64_t>(fields), "field"), ", and the table ", names().size(),
                       " (read with ", dialect_.text(), "; see --delimiter and --skip-rows)");
  }

  // Drops the text that has been parsed, and appends the next chunk of the file.
  void fill() {
    buffer_.erase(0, buffer_.size() - rest_.size());
    at_end_ = !source_.append_to(buffer_);
    if (at_end_ && buffer_.ends_with('\x1A')) buffer_.pop_back();  // DOS programs end a file with Ctrl-Z.
    rest_ = buffer_;
  }

  // The start of the file had only whole numbers, so the first cell with a mark decides which mark the file uses.
  void learn_decimal(int column) {
    DecimalSign sign = decimal_sign(text(column), dialect_.delimiter, points_mark_thousands_);
    if (sign == DecimalSign::either && points_mark_thousands_) sign = DecimalSign::comma;
    if (sign == DecimalSign::either) throw doubtful_mark(cat(where(column), " has ", excerpt(text(column))));
    dialect_.decimal_is_known = sign != DecimalSign::none;
    dialect_.decimal = sign == DecimalSign::comma ? ',' : '.';
  }

  // Parses the next record, reading more of the file as needed. Returns false at the end of the file.
  bool take_record() {
    constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";
    line_ = next_line_;
    while (!rest_.empty() || !at_end_) {
      // Files that were joined with cat have a mark where each of them began.
      if (rest_.starts_with(byte_order_mark)) rest_.remove_prefix(byte_order_mark.size());
      starts_with_quote_ = rest_.starts_with('"');
      const Record::Result result = record_.take(rest_, dialect_.delimiter, at_end_);
      if (result == Record::Result::whole) {
        next_line_ += record_.lines();
        if (record_.lines() > 1) count_multiline_row();
        return true;
      }
      const std::string cell = cat(place(), ": column ", record_.fields().size() + 1);
      if (result == Record::Result::text_after_quote)
        throw input_error(cell, R"( goes on after its closing quote; within quotes, write " as "")");
      if (at_end_) throw input_error(cell, " has a quote that is never closed");
      if (rest_.size() > longest_record)
        throw input_error(cell, " makes the row longer than ", longest_record >> 20U, " MiB; is a quote not closed?");
      fill();
    }
    return false;
  }

  // These are reported, because two stray quotes would silently make one row of all the lines between them.
  void count_multiline_row() {
    if (multiline_rows_ == 0) first_multiline_row_ = line_;
    ++multiline_rows_;
  }

  void read_header() {
    Strings names;
    std::set<std::string> seen;
    first_name_ = record_.fields().front();
    for (std::size_t column = 0; column < record_.filled_size(); ++column) {
      const std::string name(record_.fields()[column]);
      if (name.find('\0') != std::string::npos) throw input_error(place(), ": the header is not text");
      // A column without a name gets the one that pandas would give it.
      names.push_back(name.empty() ? cat("Unnamed: ", column) : name);
      const bool is_new = seen.insert(names.back()).second;
      if (!is_new)
        throw input_error(place(), ": column ", column + 1, " is the second one named ", excerpt(name), "; rename one");
    }
    set_names(std::move(names));
  }

  // Files that were joined with cat have one header each.
  [[nodiscard]] bool is_header_again() const {
    const auto& fields = record_.fields();
    if (!has_header() || fields.front() != first_name_ || record_.filled_size() != names().size()) return false;
    // With a single column, or with numbers for names, a real row could equal the header.
    if (names().size() <= 1 || parse_number(names().back())) return false;
    return std::equal(names().begin() + 1, names().end(), fields.begin() + 1);
  }

  std::string file_;
  TextSource source_;
  Strings missing_;
  bool points_mark_thousands_;
  bool keeps_empty_rows_;
  std::set<std::int64_t> lines_of_totals_;
  bool had_points_for_thousands_ = false;
  Dialect dialect_;
  std::string buffer_;
  std::string_view rest_;  // the part of the buffer that has not been parsed
  bool at_end_ = false;    // whether the buffer has the last of the file
  Record record_;
  bool starts_with_quote_ = false;
  std::string first_name_;       // the header's first field as it is in the file, where it may be empty
  bool row_is_waiting_ = false;  // Without a header, the constructor has already parsed the first row.
  std::int64_t line_ = 0;
  std::int64_t next_line_ = 0;
  std::int64_t blank_rows_ = 0;
  std::int64_t empty_rows_ = 0;
  std::int64_t repeated_headers_ = 0;
  std::int64_t multiline_rows_ = 0;
  std::int64_t first_multiline_row_ = 0;
};

}  // namespace

std::unique_ptr<Reader> open_csv(const fs::path& file, const ReadOptions& options) {
  return std::make_unique<CsvReader>(file, options);
}

}  // namespace muster::tables
