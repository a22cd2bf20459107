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

constexpr std::size_t longest_record = std::size_t{16} << 20U;

bool has_a_few_lines(std::string_view text) {
  int breaks = 0;
  return std::ranges::any_of(text, [&](char letter) { return (letter == '\n' || letter == '\r') && ++breaks == 4; });
}

class CsvReader final : public Reader {
 public:
  CsvReader(const fs::path& file, const ReadOptions& options) : file_(file), source_(file), missing_(options.missing) {
    do fill();  // A very wide table needs more than one chunk for a few lines.
    while (!at_end_ && buffer_.size() < longest_record && !has_a_few_lines(buffer_));
    dialect_ = detect_dialect(file_, buffer_, at_end_, options);
    rest_.remove_prefix(dialect_.bytes_above);
    next_line_ = dialect_.lines_above + 1;
    take_record();
    if (record_.fields().size() > most_columns)
      throw input_error(place(), ": there are more than ", most_columns, " columns");
    options.no_header ? number_columns(record_.fields().size()) : read_header();
    row_is_waiting_ = options.no_header;
  }

  bool next() override {
    if (std::exchange(row_is_waiting_, false)) return true;
    while (take_record()) {
      const std::size_t filled = record_.filled_size();
      if (filled == 0 || is_header_again()) {
        ++(filled == 0 ? blank_rows_ : repeated_headers_);
        continue;
      }
      if (filled <= names().size() && record_.fields().size() >= names().size()) return true;
      const std::size_t count = filled > names().size() ? filled : record_.fields().size();
      throw input_error(place(), ": column ", std::min(count, names().size()) + 1,
                        count > names().size() ? " is one too many" : " is missing", ": the row has ",
                        count_of(static_cast<std::int64_t>(count), "field"), ", and the table ", names().size(),
                        " (read with ", dialect_.text(), "; see --delimiter and --skip-rows)");
    }
    return false;
  }

  double number(int column) override {
    const std::string_view cell = text(column);
    if (cell.empty()) return gap;
    if (!dialect_.decimal_is_known) learn_decimal(column);
    if (const auto value = read_number(cell, dialect_.decimal)) return *value;
    return is_gap(cell) ? gap : no_number;
  }

  void numbers(std::span<const int> columns, double* out) override {
    if (!record_.is_padded() || !missing_.empty()) return Reader::numbers(columns, out);
    const std::string_view* const cells = record_.fields().data();
    const char decimal = dialect_.decimal_is_known ? dialect_.decimal : '\n';  // No cell here has that.
    for (std::size_t at = 0; at < columns.size(); ++at) out[at] = swar::short_decimal(cells[columns[at]], decimal);
    for (std::size_t at = 0; at < columns.size(); ++at) {
      if (std::isnan(out[at]) && !cells[columns[at]].empty()) out[at] = number(columns[at]);
    }
  }

  std::string_view text(int column) override {
    const std::string_view cell = record_.fields()[column];
    return missing_.empty() || std::ranges::find(missing_, cell) == missing_.end() ? cell : "";
  }

  [[nodiscard]] std::int64_t row_number() const override { return line_; }
  [[nodiscard]] std::string place_of(std::int64_t line) const override { return cat(file_, ':', line); }

  [[nodiscard]] std::string summary() const override {
    return cat(dialect_.text(), source_.is_utf16() ? ", UTF-16" : "", has_header() ? "" : ", no header",
               dialect_.lines_above > 0 ? cat(", from line ", dialect_.lines_above + 1) : "",
               blank_rows_ > 0 ? "; skipped " + count_of(blank_rows_, "blank row") : "",
               repeated_headers_ > 0 ? "; skipped " + count_of(repeated_headers_, "repeated header") : "",
               long_rows_ > 0 ? cat("; quoted line breaks in ", count_of(long_rows_, "row"), ", the first on line ",
                                    first_long_row_)
                              : "");
  }

 private:
  void fill() {
    buffer_.erase(0, buffer_.size() - rest_.size());
    at_end_ = !source_.append_to(buffer_);
    if (at_end_ && buffer_.ends_with('\x1A')) buffer_.pop_back();  // DOS's end of file.
    rest_ = buffer_;
  }

  void learn_decimal(int column) {
    const DecimalSign sign = decimal_sign(text(column), dialect_.delimiter);
    if (sign == DecimalSign::either) throw doubtful_mark(cat(where(column), " has ", excerpt(text(column))));
    dialect_.decimal_is_known = sign != DecimalSign::none;
    dialect_.decimal = sign == DecimalSign::comma ? ',' : '.';
  }

  bool take_record() {
    line_ = next_line_;
    for (; !rest_.empty() || !at_end_; fill()) {
      if (rest_.starts_with("\xEF\xBB\xBF")) rest_.remove_prefix(3);  // Of a file that was joined on.
      const Record::Result result = record_.take(rest_, dialect_.delimiter, at_end_);
      if (result == Record::Result::whole) {
        next_line_ += record_.lines();
        if (record_.lines() > 1 && long_rows_++ == 0) first_long_row_ = line_;
        return true;
      }
      const std::string cell = cat(place(), ": column ", record_.fields().size() + 1);
      if (result == Record::Result::text_after_quote)
        throw input_error(cell, R"( goes on after its closing quote; within quotes, write " as "")");
      if (at_end_) throw input_error(cell, " has a quote that is never closed");
      if (rest_.size() > longest_record)
        throw input_error(cell, " makes the row longer than ", longest_record >> 20U, " MiB; is a quote not closed?");
    }
    return false;
  }

  void read_header() {
    Strings names;
    std::set<std::string> seen;
    first_name_ = record_.fields().front();
    for (std::size_t column = 0; column < record_.filled_size(); ++column) {
      const std::string name = as_utf8(record_.fields()[column]);
      if (name.find('\0') != std::string::npos) throw input_error(place(), ": the header is not text");
      // As pandas names them.
      if (!seen.insert(names.emplace_back(name.empty() ? cat("Unnamed: ", column) : name)).second)
        throw input_error(place(), ": column ", column + 1, " is the second one named ", excerpt(name), "; rename one");
    }
    set_names(std::move(names));
  }

  // Files that were joined with cat have several.
  [[nodiscard]] bool is_header_again() const {
    const auto& fields = record_.fields();
    return has_header() && fields.front() == first_name_ && record_.filled_size() == names().size() &&
           names().size() > 1 && !parse_number(names().back()) &&
           std::equal(names().begin() + 1, names().end(), fields.begin() + 1);
  }

  std::string file_;
  TextSource source_;
  Strings missing_;
  Dialect dialect_;
  std::string buffer_;
  std::string_view rest_;  // of the buffer
  bool at_end_ = false;    // of the source
  Record record_;
  std::string first_name_;
  bool row_is_waiting_ = false;
  std::int64_t line_ = 0;
  std::int64_t next_line_ = 0;
  std::int64_t blank_rows_ = 0;
  std::int64_t repeated_headers_ = 0;
  std::int64_t long_rows_ = 0;  // Two stray quotes make one such of all the lines between them.
  std::int64_t first_long_row_ = 0;
};

}  // namespace

std::unique_ptr<Reader> open_csv(const fs::path& file, const ReadOptions& options) {
  return std::make_unique<CsvReader>(file, options);
}

}  // namespace muster::tables
