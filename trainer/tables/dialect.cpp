#include "trainer/tables/dialect.hpp"

#include <map>

#include "muster/error.hpp"
#include "trainer/tables/cells.hpp"
#include "trainer/tables/records.hpp"

namespace muster::tables {
namespace {

constexpr std::size_t sampled_records = 1000;
constexpr std::size_t most_titles = 50;

struct Row {
  int lines_above;
  std::size_t bytes_above;
  Strings fields;
  std::size_t filled_size;

  [[nodiscard]] std::size_t filled() const { return fields.size() - std::ranges::count(fields, ""); }
};

struct Sample {
  char delimiter;
  std::vector<Row> rows;  // from the header on
  double agreement = 0;   // the share of them that have the header's width
};

void skip_line(std::string_view& text) {
  const auto end = std::min(text.find_first_of("\r\n"), text.size());
  text.remove_prefix(std::min(text.size(), end + (text.substr(end, 2) == "\r\n" ? 2 : 1)));
}

// A title need not be valid CSV, and what is wrong further down is for the reader to report.
std::vector<Row> split_rows(std::string_view head, bool at_end, char delimiter, int skipped_lines) {
  std::string_view rest = head;
  int line = 0;
  for (; line < skipped_lines && !rest.empty(); ++line) skip_line(rest);
  std::vector<Row> rows;
  for (Record record; !rest.empty() && rows.size() < sampled_records;) {
    const std::size_t offset = head.size() - rest.size();
    const Record::Result result = record.take(rest, delimiter, at_end);
    if (result == Record::Result::needs_more) break;
    if (result == Record::Result::text_after_quote) skip_line(rest);
    if (result == Record::Result::whole && record.filled_size() > 0)
      rows.push_back({line, offset, {record.fields().begin(), record.fields().end()}, record.filled_size()});
    line += result == Record::Result::whole ? record.lines() : 1;
  }
  return rows;
}

// A title fills less than half of the columns, even if a spreadsheet has padded it.
std::size_t count_titles(const std::vector<Row>& rows, const std::string& hint) {
  std::map<std::size_t, int> widths;
  for (const Row& row : rows) ++widths[row.filled_size];
  const std::size_t width = std::ranges::max_element(widths, {}, [](const auto& entry) {
                              return std::pair(entry.second, entry.first);
                            })->first;
  const auto last = rows.begin() + static_cast<std::ptrdiff_t>(std::min(rows.size(), most_titles));
  auto header = std::find_if(rows.begin(), last, [&](const Row& row) {
    return !hint.empty() && 2 * row.filled() >= width && row.filled_size >= std::min<std::size_t>(width, 2) &&
           std::ranges::count(row.fields, upper(hint), upper) > 0;
  });
  if (header == last)
    header = std::find_if(rows.begin(), last, [&](const Row& row) { return 2 * row.filled() > width; });
  return header == last ? 0 : header - rows.begin();
}

Sample sample_with(char delimiter, std::string_view head, bool at_end, const ReadOptions& options) {
  Sample sample{delimiter, split_rows(head, at_end, delimiter, options.skip_rows.value_or(0))};
  std::vector<Row>& rows = sample.rows;
  if (rows.empty()) return sample;
  const auto all = static_cast<double>(rows.size());
  if (!options.skip_rows && !options.no_header)
    rows.erase(rows.begin(), rows.begin() + static_cast<std::ptrdiff_t>(count_titles(rows, options.hint)));
  const std::size_t width = options.no_header ? rows.front().fields.size() : rows.front().filled_size;
  const auto fits = [&](const Row& row) { return row.fields.size() >= width && row.filled_size <= width; };
  if (width > 1) sample.agreement = static_cast<double>(std::ranges::count_if(rows, fits)) / all;
  return sample;
}

Sample best_sample(const std::string& file, std::string_view head, bool at_end, const ReadOptions& options) {
  if (options.delimiter != 0) return sample_with(options.delimiter, head, at_end, options);
  std::vector<Sample> samples;
  for (const char delimiter : {',', ';', '\t', '|'}) {
    if (delimiter != options.decimal) samples.push_back(sample_with(delimiter, head, at_end, options));
  }
  const auto merit = [&](const Sample& sample) {
    if (sample.agreement == 0) return std::tuple(false, 0.0, std::size_t{0});
    const Row& header = sample.rows.front();
    return std::tuple(std::ranges::count(header.fields, upper(options.hint), upper) > 0 && !options.hint.empty(),
                      sample.agreement, header.filled_size);
  };
  std::ranges::stable_sort(samples, std::greater{}, merit);
  if (samples[0].agreement > 0 && merit(samples[0]) == merit(samples[1])) {
    throw input_error(file, ':', samples[0].rows.front().lines_above + 1, ": the columns could be separated by ",
                      Dialect{samples[0].delimiter}.text(), " or by ", Dialect{samples[1].delimiter}.text(),
                      "; pass --delimiter");
  }
  return samples.front();
}

std::optional<char> detect_decimal(const std::string& file, const Sample& sample, bool has_header) {
  std::map<DecimalSign, int> signs;
  std::string doubt;
  const auto is_clear = [&] {
    constexpr int clear_lead = 200;
    return std::abs(signs[DecimalSign::point] - signs[DecimalSign::comma]) > clear_lead;
  };
  for (std::size_t row = has_header ? 1 : 0; row < sample.rows.size() && !is_clear(); ++row) {
    for (const std::string& field : sample.rows[row].fields) {
      const DecimalSign sign = decimal_sign(field, sample.delimiter);
      if (++signs[sign] == 1 && sign == DecimalSign::either)
        doubt = cat(file, ':', sample.rows[row].lines_above + 1, ": column ",
                    &field - sample.rows[row].fields.data() + 1, " has ", excerpt(field));
    }
  }
  if (signs[DecimalSign::point] + signs[DecimalSign::comma] > 0)
    return signs[DecimalSign::comma] > signs[DecimalSign::point] ? ',' : '.';
  if (!doubt.empty()) throw doubtful_mark(doubt);
  return std::nullopt;
}

void refuse_numbers_as_header(const std::string& file, const Row& header, char decimal) {
  const auto first = read_number(header.fields.front(), decimal);
  bool counts_up = first == 0 || first == 1;  // As pandas names columns that have no names.
  std::size_t numbers = 0;
  for (const std::string& field : header.fields) {
    const auto value = read_number(field, decimal);
    counts_up = counts_up && (!value || *value == *first + static_cast<double>(numbers));
    numbers += value ? 1 : 0;
  }
  if (counts_up || numbers < header.filled()) return;
  throw input_error(file, ':', header.lines_above + 1,
                    ": the header has only numbers; if it is a row, pass --no-header, and else --skip-rows ",
                    header.lines_above);
}

}  // namespace

DecimalSign decimal_sign(std::string_view cell, char delimiter) {
  if (cell.find_first_of(".,") == std::string_view::npos) return DecimalSign::none;
  const auto with_point = read_number(cell, '.');
  const auto with_comma = read_number(cell, ',');
  if (with_point == with_comma) return DecimalSign::none;
  if (!with_point) return DecimalSign::comma;
  return with_comma && (delimiter == ';' || contains(cell, ",")) ? DecimalSign::either : DecimalSign::point;
}

Error doubtful_mark(const std::string& cell) {
  return input_error(cell, ", whose mark could be for decimals or for thousands; pass --decimal . or --decimal ,");
}

std::string Dialect::text() const {
  static const std::map<char, std::string> names = {{',', "commas"}, {';', "semicolons"}, {'\t', "tabs"}};
  return cat(names.contains(delimiter) ? names.at(delimiter) : excerpt({&delimiter, 1}),
             decimal == ',' ? ", decimal commas" : "");
}

Dialect detect_dialect(const std::string& file, std::string_view head, bool at_end, const ReadOptions& options) {
  ReadOptions known = options;
  constexpr std::string_view excel_hint = "sep=";
  if (head.starts_with(excel_hint) && head.find_first_of("\r\n") == excel_hint.size() + 1 && known.delimiter == 0)
    known.delimiter = head[excel_hint.size()];
  const Sample sample = best_sample(file, head, at_end, known);
  if (sample.rows.empty()) throw input_error(file, " has no whole line of text; expected a header, and rows below it");
  const Row& first = sample.rows.front();
  const auto decimal = options.decimal != 0 ? options.decimal : detect_decimal(file, sample, !options.no_header);
  if (!options.no_header && !options.skip_rows) refuse_numbers_as_header(file, first, decimal.value_or('.'));
  return {sample.delimiter, decimal.value_or('.'), first.lines_above, first.bytes_above, decimal.has_value()};
}

}  // namespace muster::tables
