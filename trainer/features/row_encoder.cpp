#include "trainer/features/row_encoder.hpp"

#include "base/format.hpp"
#include "trainer/features/column_fit.hpp"
#include "trainer/features/column_survey.hpp"
#include "trainer/tables/cells.hpp"

namespace muster::train {
namespace {

// A file with points most likely has the day first, whatever the file that the model was trained on had.
void refuse_doubt_of_points(tables::Reader& reader, int place) {
  const tables::DateReadings date = tables::read_date(reader.text(place));
  if (date.has_points && date.day_first && date.day_first != date.month_first) throw doubtful_date(reader, place);
}

// A model of an earlier release has no profile, but its encoding tells roughly where the training's numbers lay.
Profile profile_of(const Column& column) {
  constexpr double deviations = 4;
  if (column.profile.cells() > 0 || column.categories || column.date_part) return column.profile;
  if (!column.knots.empty()) return Profile::spanning(column.knots.front(), column.knots.back());
  return Profile::spanning(column.mean - deviations * column.deviation, column.mean + deviations * column.deviation);
}

float encode_number(tables::Reader& reader, int place, const Column& column, DriftWatch& drift) {
  const double value = read_quantity(reader, place, column);
  if (value == tables::no_number) throw UnexpectedText(reader, place, column, /*is_training=*/false);
  drift.add(column.date_part && !std::isnan(value) ? 0 : value, reader.text(place));
  if (!column.knots.empty()) return position_among(column.knots, value);
  const double input = std::isnan(value) ? 0 : (value - column.mean) / column.deviation;
  constexpr double farthest = 1e30;  // This leaves room for the layers' sums, which must fit a float too.
  if (std::abs(input) > farthest) throw input_error(reader.where(place), " is beyond the range of 32-bit floats");
  return static_cast<float>(input);
}

}  // namespace

void RowEncoder::CellCount::add(const std::string& cell) {
  if (cells == 0) first = cell;
  ++cells;
}

RowEncoder::RowEncoder(const Encoding& encoding, tables::DateOrder date_order)
    : columns_(encoding.columns),
      told_order_(date_order),
      label_(encoding.label.name),
      width_without_header_(encoding.layout.width_without_header) {
  // Pixels are treated as columns of numbers, whose deviation does the scaling.
  for (int pixel = 0; pixel < encoding.pixels; ++pixel)
    columns_.push_back({.name = cat(pixel), .mean = 0, .deviation = 1.0 / encoding.scale});
  for (const Column& column : columns_) {
    profiles_.push_back(encoding.pixels == 0 ? profile_of(column) : Profile());
    Categories& known = categories_.emplace_back();
    if (!column.categories) continue;
    known.meanings = Meanings(*column.categories);
    for (const std::string& category : *column.categories) known.codes.emplace(category, known.codes.size());
    const auto for_gaps =
        std::ranges::find_if(known.codes, [](const auto& code) { return tables::is_gap(code.first); });
    if (for_gaps != known.codes.end()) known.code_of_gaps = for_gaps->second;
  }
}

void RowEncoder::begin_file(const tables::Reader& reader) {
  file_orders_.assign(columns_.size(), told_order_);
  drifts_ = std::vector<DriftWatch>(profiles_.begin(), profiles_.end());
  places_.clear();
  if (reader.has_header()) {
    for (const Column& column : columns_) places_.push_back(reader.require(column.name, "the model"));
  } else {
    place_by_position(reader);
  }
}

// The file has just the model's columns, or those of the training with or without the label. With any other number,
// its columns may have shifted. The parts of a date share their place.
void RowEncoder::place_by_position(const tables::Reader& reader) {
  const auto width = static_cast<int>(reader.names().size());
  int position = -1;
  for (const Column& column : columns_) {
    if (column.date_part.value_or(DatePart::time) == DatePart::time) ++position;
    places_.push_back(std::max(position, 0));
  }
  const int used = places_.back() + 1;
  if (width == used) return;
  const bool lacks_label = width == width_without_header_ - 1;
  if (width_without_header_ > 0 && width != width_without_header_ && !lacks_label) {
    throw input_error(reader.place(), " has ", count_of(width, "column"),
                      " without names, so they cannot be told apart; ", "expected the model's ", used,
                      ", or the training's ", width_without_header_, " with or without the label");
  }
  for (std::size_t at = 0; at < columns_.size(); ++at) {
    const std::string& name = columns_[at].name;
    const std::int64_t trained_at = parse_integer(name).value_or(0);
    const bool has_moved = lacks_label && trained_at > parse_integer(label_).value_or(trained_at);
    places_[at] = reader.require(has_moved ? cat(trained_at - 1) : name, "the model");
  }
}

bool RowEncoder::needs_date_order() const {
  const auto is_date = [](const Column& column) { return column.date_part.has_value(); };
  return told_order_ == tables::DateOrder::unknown && std::ranges::any_of(columns_, is_date);
}

void RowEncoder::learn_date_order(tables::Reader& reader) {
  constexpr int sampled_rows = 1000;
  std::map<int, ColumnSurvey> surveys;  // by place
  for (std::size_t at = 0; at < columns_.size(); ++at) {
    if (columns_[at].date_part) surveys.try_emplace(places_[at]);
  }
  const auto is_in_doubt = [](const auto& entry) { return entry.second.needs_more_rows(/*knows_dates=*/true); };
  for (std::int64_t row = 0; row < sampled_rows || std::ranges::any_of(surveys, is_in_doubt); ++row) {
    if (!reader.next()) break;
    for (auto& [place, survey] : surveys) survey.count(reader, place);
  }
  for (std::size_t at = 0; at < columns_.size(); ++at) {
    if (columns_[at].date_part) file_orders_[at] = surveys[places_[at]].date_order();
  }
}

void RowEncoder::encode(tables::Reader& reader, std::vector<float>& values) {
  for (std::size_t at = 0; at < columns_.size(); ++at) {
    if (columns_[at].categories) {
      const std::string_view cell = reader.text(places_[at]);
      const bool is_gap = cell.empty() || (tables::is_gap(cell) && !categories_[at].codes.contains(std::string(cell)));
      drifts_[at].add(is_gap ? tables::gap : 0, cell);
      values.push_back(encode_category(cell, categories_[at]));
    } else {
      values.push_back(encode_quantity(reader, at));
    }
  }
  values.push_back(0);
}

float RowEncoder::encode_quantity(tables::Reader& reader, std::size_t at) {
  const Column& column = columns_[at];
  if (column.date_part && file_orders_[at] != tables::DateOrder::unknown) {
    Column in_this_file = column;
    in_this_file.date_order = file_orders_[at];
    return encode_number(reader, places_[at], in_this_file, drifts_[at]);
  }
  if (column.date_order == tables::DateOrder::month_first) refuse_doubt_of_points(reader, places_[at]);
  return encode_number(reader, places_[at], column, drifts_[at]);
}

float RowEncoder::encode_category(std::string_view cell, Categories& categories) {
  std::string text(cell);
  std::erase(text, '\0');
  const auto exact = categories.codes.find(text);
  if (exact != categories.codes.end()) return exact->second;
  if (tables::is_gap(text) && categories.code_of_gaps) return *categories.code_of_gaps;
  const std::optional<int> code = categories.meanings.find(text);
  CellCount& count = code ? categories.respelt : categories.unknown;
  count.add(text);
  return static_cast<float>(code.value_or(categories.codes.size()));
}

Strings RowEncoder::notes() const {
  Strings notes;
  const auto tell = [&](const Column& column, const CellCount& count, const char* what) {
    if (count.cells == 0) return;
    const std::string example = count.first.empty() ? "a gap" : excerpt(count.first);
    notes.push_back(cat(excerpt(column.name), ": ", count_of(count.cells, "cell"), ' ', what, ", such as ", example));
  };
  for (std::size_t at = 0; at < columns_.size(); ++at) {
    if (categories_[at].codes.empty()) continue;  // Such a column, as of ids, does not affect the predictions.
    tell(columns_[at], categories_[at].unknown, "with a value that the model has never seen, or only rarely");
    tell(columns_[at], categories_[at].respelt, "taken for a category that training spelt differently");
  }
  return notes;
}

bool RowEncoder::has_other_date_order(std::size_t at) const {
  using enum tables::DateOrder;
  const tables::DateOrder trained = columns_[at].date_order;
  return told_order_ == unknown && trained != unknown && file_orders_[at] != unknown && file_orders_[at] != trained;
}

StringMap RowEncoder::changes() const {
  StringMap warnings;
  for (std::size_t at = 0; at < columns_.size(); ++at) {
    std::string warning = drifts_[at].warning();
    if (has_other_date_order(at))
      warning = cat("its dates are read with the ", file_orders_[at] == tables::DateOrder::day_first ? "day" : "month",
                    " first, as some of them demand; --date-order overrides that");
    if (!warning.empty()) warnings[columns_[at].name] = warning;
  }
  return warnings;
}

}  // namespace muster::train
