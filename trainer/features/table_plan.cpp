#include "trainer/features/table_plan.hpp"

#include <set>

#include "muster/error.hpp"
#include "trainer/features/totals.hpp"

namespace muster::train {
namespace {

int find_label(const tables::Reader& reader, const std::string& asked) {
  if (!asked.empty()) return reader.require(asked, "--label");
  if (!reader.has_header()) return reader.require("-1", "--label");
  const std::optional<int> target = reader.find("target");
  if (target && !reader.find("label")) return *target;
  return reader.require("label", "the label (name it with --label)");
}

}  // namespace

TablePlan::TablePlan(const DataOptions& options)
    : reading_(options.reading),
      found_(tables::find_tables(options.data, "--data")),
      has_dates_(options.model == ModelKind::tabular) {
  constexpr int sampled_rows = 1000;
  reading_.expected_name = options.label;
  choose_columns(*open(files().front()), options);
  has_seen_all_rows_ = survey(files().front(), sampled_rows) && files().size() == 1;
  decide_kinds();
  const auto is_in_doubt = [this](const PlannedColumn& column) {
    return !column.is_categorical && column.survey.needs_more_rows(knows_dates(column));
  };
  if (std::ranges::any_of(columns_, is_in_doubt)) survey_all_rows();
}

// A pipe will not do, because the first file is read twice, and every rank reads every file.
std::unique_ptr<tables::Reader> TablePlan::open(const tables::TableFile& file) const {
  std::error_code ignored;
  if (!fs::is_regular_file(file.path, ignored))
    throw input_error("cannot train on ", file.path.string(), ": it is not a file");
  tables::ReadOptions options = reading_;
  if (lines_of_totals_.contains(file.path)) options.lines_of_totals = lines_of_totals_.at(file.path);
  return tables::open_table(file, options);
}

void TablePlan::choose_columns(const tables::Reader& reader, const DataOptions& options) {
  const Strings& names = reader.names();
  const int label = find_label(reader, options.label);
  std::set<int> dropped = {label};
  std::set<int> categorical;
  for (const std::string& name : options.drop) dropped.insert(reader.require(name, "--drop"));
  for (const std::string& name : options.categorical) categorical.insert(reader.require(name, "--categorical"));
  const auto planned = [&](int column) {
    const tables::ColumnType type =
        options.recipe == Recipe::first ? tables::ColumnType::unknown : reader.type_of(column);
    return PlannedColumn{names[column], categorical.contains(column), type};
  };
  for (int column = 0; column < std::ssize(names); ++column) {
    if (dropped.contains(column)) continue;
    // These are how pandas writes its row numbers into CSV and into Parquet.
    if (!categorical.contains(column) && column == 0 && names[column] == "Unnamed: 0") {
      found_.notes.emplace_back("dropped the first column: it has no name, as row numbers do");
    } else if (!categorical.contains(column) && names[column].starts_with("__index_level_")) {
      found_.notes.push_back(cat("dropped the column ", excerpt(names[column]), ", which is pandas' index"));
    } else {
      columns_.push_back(planned(column));
    }
  }
  if (columns_.empty())
    throw input_error(files().front().path.string(), " has no column but the label; see --delimiter and --drop");
  columns_.push_back(planned(label));
  width_ = names.size();
}

std::vector<int> TablePlan::places_in(const tables::Reader& reader) const {
  const int label_place = reader.require(label().name, "the label");
  const std::string use = "the table that " + files().front().path.string() + " begins";
  std::vector<int> places;
  for (const PlannedColumn& column : inputs()) places.push_back(reader.require(column.name, use));
  places.push_back(label_place);
  return places;
}

bool TablePlan::survey(const tables::TableFile& file, std::int64_t most_rows) {
  const auto reader = open(file);
  const std::vector<int> places = places_in(*reader);
  const std::vector<PlannedColumn> before = columns_;
  TotalsFinder totals(places);
  for (std::int64_t row = 0; reader->next(); ++row) {
    if (row == most_rows) return false;
    totals.add_row(*reader);
    for (std::size_t at = 0; at < columns_.size(); ++at) {
      if (!columns_[at].is_categorical) columns_[at].survey.count(*reader, places[at]);
    }
  }
  if (!skip_totals(file, totals.rows_of_totals())) return true;
  columns_ = before;
  return survey(file, most_rows);
}

bool TablePlan::skip_totals(const tables::TableFile& file, const std::set<std::int64_t>& lines) {
  return !lines.empty() && lines_of_totals_.try_emplace(file.path, lines).second;
}

// Returns whether one has changed.
bool TablePlan::decide_kinds() {
  bool has_changed = false;
  for (PlannedColumn& column : columns_) {
    const ColumnKind kind =
        column.is_categorical ? ColumnKind::text : column.survey.kind(column.type, knows_dates(column));
    if (kind != column.kind) has_changed = true;
    column.kind = kind;
  }
  return has_changed;
}

bool TablePlan::survey_all_rows() {
  if (has_seen_all_rows_) return false;
  has_seen_all_rows_ = true;
  for (PlannedColumn& column : columns_) column.survey = {};
  const std::size_t totals_before = lines_of_totals_.size();
  for (const tables::TableFile& file : files()) survey(file, tables::most_rows);
  return decide_kinds() || lines_of_totals_.size() > totals_before;
}

void TablePlan::take_label_as_text() {
  columns_.back().is_categorical = true;
  columns_.back().kind = ColumnKind::text;
  found_.notes.push_back(cat("the classes of ", excerpt(label().name),
                             " are kept as they are written, since some have leading zeros or very many digits"));
}

Strings TablePlan::notes() const {
  Strings notes = found_.notes;
  for (const PlannedColumn& column : columns_) {
    if (column.kind != ColumnKind::text || column.is_categorical) continue;
    if (column.survey.has_only_measurements())
      notes.push_back(cat("warning: ", excerpt(column.name),
                          " looks like measurements, but is stored as strings, and so is taken as categories"));
    if (const std::string mixture = column.survey.mixture(); !mixture.empty())
      notes.push_back(cat(excerpt(column.name), " has numbers, but is taken as categories: ", mixture));
  }
  return notes;
}

}  // namespace muster::train
