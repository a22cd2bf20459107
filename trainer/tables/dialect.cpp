// The start of the file is split once with each likely delimiter, and the delimiter that makes the most regular table
// wins. Take this file:
//
//   Report for May
//   size;price;label
//   1,5;20;a
//   2,25;31,5;b
//
// Commas give rows of 1, 1, 2 and 3 fields, which agree on nothing. Semicolons give 1, 3, 3 and 3. Their commonest
// width is 3, so the first line, which fills no more than half of that, is a title, and the second is the header.
// Three of the four rows have the header's width, so semicolons win with an agreement of 0.75.
//
// The cells then vote on the decimal mark. 1,5 and the like are numbers only with a decimal comma, so that wins.
// Nothing is guessed: a tie between delimiters, or only cells such as 1,500, is an error that names the option to pass.
#include "trainer/tables/dialect.hpp"

#include <map>

#include "muster/error.hpp"
#include "trainer/tables/cells.hpp"
#include "trainer/tables/records.hpp"

namespace muster::tables {
namespace {

constexpr std::size_t sampled_records = 1000;
constexpr std::size_t most_titles = 50;

struct SampledRow {
  int lines_above;
  std::size_t bytes_above;
  Strings fields;
  std::size_t filled_size;  // the number of fields without the empty ones at the end

  [[nodiscard]] std::size_t nonempty_fields() const { return fields.size() - std::ranges::count(fields, ""); }

  [[nodiscard]] bool has_name(const std::string& name) const {
    return !name.empty() && std::ranges::count(fields, upper(name), upper) > 0;
  }
};

// The start of the file as one delimiter splits it.
struct Sample {
  char delimiter;
  std::vector<SampledRow> rows;  // from the header on
  double agreement = 0;          // the share of all rows, titles included, that have the header's width
};

void skip_line(std::string_view& text) {
  const auto end = std::min(text.find_first_of("\r\n"), text.size());
  const std::size_t break_size = text.substr(end, 2) == "\r\n" ? 2 : 1;
  text.remove_prefix(std::min(text.size(), end + break_size));
}

// Malformed lines are passed over. A title need not be valid CSV, and a fault further down is for the reader to report.
std::vector<SampledRow> split_rows(std::string_view head, bool at_end, char delimiter, int skipped_lines) {
  std::string_view rest = head;
  int line = 0;
  while (line < skipped_lines && !rest.empty()) {
    skip_line(rest);
    ++line;
  }
  std::vector<SampledRow> rows;
  Record record;
  while (!rest.empty() && rows.size() < sampled_records) {
    const std::size_t offset = head.size() - rest.size();
    const Record::Result result = record.take(rest, delimiter, at_end);
    if (result == Record::Result::needs_more) break;
    if (result == Record::Result::text_after_quote) {
      skip_line(rest);
      ++line;
      continue;
    }
    if (record.filled_size() > 0) {
      Strings fields(record.fields().begin(), record.fields().end());
      rows.push_back({line, offset, std::move(fields), record.filled_size()});
    }
    line += record.lines();
  }
  return rows;
}

// Of widths that are equally common, the largest is returned.
std::size_t commonest_width(const std::vector<SampledRow>& rows) {
  std::map<std::size_t, int> counts;
  for (const SampledRow& row : rows) ++counts[row.filled_size];
  std::size_t commonest = 0;
  int highest_count = 0;
  for (const auto& [width, count] : counts) {
    if (count < highest_count) continue;
    commonest = width;
    highest_count = count;
  }
  return commonest;
}

// Counts the rows above the header. A title fills few of the columns, even if a spreadsheet has padded it with empty
// fields, so the header is the first row that fills more than half. A row with the expected name is preferred.
std::size_t count_titles(const std::vector<SampledRow>& rows, const std::string& expected_name) {
  const std::size_t width = commonest_width(rows);
  const std::size_t candidates = std::min(rows.size(), most_titles);
  for (std::size_t at = 0; at < candidates; ++at) {
    const SampledRow& row = rows[at];
    const bool is_wide = 2 * row.nonempty_fields() >= width && row.filled_size >= std::min<std::size_t>(width, 2);
    if (is_wide && row.has_name(expected_name)) return at;
  }
  for (std::size_t at = 0; at < candidates; ++at) {
    if (2 * rows[at].nonempty_fields() > width) return at;
  }
  return 0;
}

Sample sample_with(char delimiter, std::string_view head, bool at_end, const ReadOptions& options) {
  Sample sample{delimiter, split_rows(head, at_end, delimiter, options.skip_rows.value_or(0))};
  std::vector<SampledRow>& rows = sample.rows;
  if (rows.empty()) return sample;
  const auto all_rows = static_cast<double>(rows.size());
  if (!options.skip_rows && !options.no_header) {
    const auto titles = static_cast<std::ptrdiff_t>(count_titles(rows, options.expected_name));
    rows.erase(rows.begin(), rows.begin() + titles);
  }
  const std::size_t width = options.no_header ? rows.front().fields.size() : rows.front().filled_size;
  // A delimiter that never occurs makes one column, on which all rows would agree.
  if (width <= 1) return sample;
  const auto fits = [&](const SampledRow& row) { return row.fields.size() >= width && row.filled_size <= width; };
  sample.agreement = static_cast<double>(std::ranges::count_if(rows, fits)) / all_rows;
  return sample;
}

// Samples are ranked by whether their header has the expected name, then by their agreement, and then by their width.
std::tuple<bool, double, std::size_t> merit_of(const Sample& sample, const std::string& expected_name) {
  if (sample.agreement == 0) return {false, 0.0, 0};
  const SampledRow& header = sample.rows.front();
  return {header.has_name(expected_name), sample.agreement, header.filled_size};
}

Sample best_sample(const std::string& file, std::string_view head, bool at_end, const ReadOptions& options) {
  if (options.delimiter != 0) return sample_with(options.delimiter, head, at_end, options);
  std::vector<Sample> samples;
  for (const char delimiter : {',', ';', '\t', '|'}) {
    if (delimiter != options.decimal) samples.push_back(sample_with(delimiter, head, at_end, options));
  }
  const auto merit = [&](const Sample& sample) { return merit_of(sample, options.expected_name); };
  std::ranges::stable_sort(samples, std::greater{}, merit);
  const Sample& best = samples[0];
  const Sample& runner_up = samples[1];
  if (best.agreement > 0 && merit(best) == merit(runner_up)) {
    throw input_error(file, ':', best.rows.front().lines_above + 1, ": the columns could be separated by ",
                      Dialect{best.delimiter}.text(), " or by ", Dialect{runner_up.delimiter}.text(),
                      "; pass --delimiter");
  }
  return best;
}

// Returns nothing if no cell has a mark.
std::optional<char> detect_decimal(const std::string& file, const Sample& sample, const ReadOptions& options) {
  constexpr int clear_lead = 200;  // Voting parses each cell twice, so it stops once the result is beyond doubt.
  int points = 0;
  int commas = 0;
  std::string first_doubtful_cell;
  const std::size_t first_row = options.no_header ? 0 : 1;
  for (std::size_t at = first_row; at < sample.rows.size(); ++at) {
    const SampledRow& row = sample.rows[at];
    for (std::size_t column = 0; column < row.fields.size(); ++column) {
      const std::string& field = row.fields[column];
      const DecimalSign sign = decimal_sign(field, sample.delimiter, options.points_mark_thousands);
      if (sign == DecimalSign::point) ++points;
      if (sign == DecimalSign::comma) ++commas;
      if (sign == DecimalSign::either && first_doubtful_cell.empty())
        first_doubtful_cell = cat(file, ':', row.lines_above + 1, ": column ", column + 1, " has ", excerpt(field));
    }
    if (std::abs(points - commas) > clear_lead) break;
  }
  if (commas > points) return ',';
  if (points > 0) return '.';
  if (first_doubtful_cell.empty()) return std::nullopt;
  if (options.points_mark_thousands) return ',';
  throw doubtful_mark(first_doubtful_cell);
}

// A header of nothing but numbers is probably the first row of a file without a header. The exception is one that
// counts up from 0 or 1, which is how pandas writes columns that have no names.
void refuse_numbers_as_header(const std::string& file, const SampledRow& header, char decimal) {
  const auto first = read_number(header.fields.front(), decimal);
  bool counts_up = first == 0 || first == 1;
  std::size_t numbers = 0;
  for (const std::string& field : header.fields) {
    const auto value = read_number(field, decimal);
    if (!value) continue;
    if (counts_up && *value != *first + static_cast<double>(numbers)) counts_up = false;
    ++numbers;
  }
  if (counts_up || numbers < header.nonempty_fields()) return;
  throw input_error(file, ':', header.lines_above + 1,
                    ": the header has only numbers; if it is a row, pass --no-header, and else --skip-rows ",
                    header.lines_above);
}

// Excel reads a first line such as "sep=;" as the file's delimiter. Returns 0 if there is no such line.
char declared_delimiter(std::string_view head) {
  constexpr std::string_view prefix = "sep=";
  if (!head.starts_with(prefix) || head.find_first_of("\r\n") != prefix.size() + 1) return 0;
  return head[prefix.size()];
}

}  // namespace

DecimalSign decimal_sign(std::string_view cell, char delimiter, bool points_mark_thousands) {
  if (cell.find_first_of(".,") == std::string_view::npos) return DecimalSign::none;
  const auto with_point = read_number(cell, '.');
  const auto with_comma = read_number(cell, ',');
  if (with_point == with_comma) return DecimalSign::none;
  if (!with_point) return DecimalSign::comma;
  if (!with_comma) return DecimalSign::point;
  // Both readings work, as in 1.500 or 1,500. A point is taken at face value, except in a file with semicolons, which
  // is what spreadsheets write in countries where a point marks thousands.
  if (delimiter == ';' || points_mark_thousands || contains(cell, ",")) return DecimalSign::either;
  return DecimalSign::point;
}

Error doubtful_mark(const std::string& cell) {
  return input_error(cell, ", whose mark could be for decimals or for thousands; pass --decimal . or --decimal ,");
}

std::string Dialect::text() const {
  static const std::map<char, std::string> names = {{',', "commas"}, {';', "semicolons"}, {'\t', "tabs"}};
  std::string description = names.contains(delimiter) ? names.at(delimiter) : excerpt({&delimiter, 1});
  if (decimal == ',') description += ", decimal commas";
  return description;
}

Dialect detect_dialect(const std::string& file, std::string_view head, bool at_end, const ReadOptions& options) {
  ReadOptions known = options;
  if (known.delimiter == 0) known.delimiter = declared_delimiter(head);
  const Sample sample = best_sample(file, head, at_end, known);
  if (sample.rows.empty()) throw input_error(file, " has no whole line of text; expected a header, and rows below it");
  const SampledRow& first = sample.rows.front();
  std::optional<char> decimal = options.decimal;
  if (options.decimal == 0) decimal = detect_decimal(file, sample, options);
  if (!options.no_header && !options.skip_rows) refuse_numbers_as_header(file, first, decimal.value_or('.'));
  return {sample.delimiter, decimal.value_or('.'), first.lines_above, first.bytes_above, decimal.has_value()};
}

}  // namespace muster::tables
