#pragma once

#include <map>

#include "trainer/features/column_survey.hpp"
#include "trainer/features/dataset.hpp"
#include "trainer/tables/table_files.hpp"

namespace muster::train {

struct PlannedColumn {
  std::string name;
  bool is_categorical = false;  // whatever its cells are
  tables::ColumnType type = tables::ColumnType::unknown;
  ColumnSurvey survey;
  ColumnKind kind = ColumnKind::number;
};

/// What is decided before a table is loaded: its files, its label, which columns are used, and their kinds. The kinds
/// go by the first rows, until those or the loading leave doubt that all rows would give the same.
class TablePlan {
 public:
  explicit TablePlan(const DataOptions& options);

  [[nodiscard]] const std::vector<tables::TableFile>& files() const { return found_.files; }
  [[nodiscard]] const PlannedColumn& label() const { return columns_.back(); }
  [[nodiscard]] std::span<const PlannedColumn> inputs() const { return std::span(columns_).first(columns_.size() - 1); }
  /// The first file's number of columns.
  [[nodiscard]] std::size_t width() const { return width_; }
  [[nodiscard]] Strings notes() const;

  [[nodiscard]] std::unique_ptr<tables::Reader> open(const tables::TableFile& file) const;
  /// Where a file has the inputs and then the label, since files may order them differently.
  [[nodiscard]] std::vector<int> places_in(const tables::Reader& reader) const;

  /// Decides the kinds anew from all the rows, unless that has been done. Returns whether the plan has changed.
  bool survey_all_rows();
  /// Has those lines of the file skipped. Returns false if there are none, or if it has had totals already.
  bool skip_totals(const tables::TableFile& file, const std::set<std::int64_t>& lines);
  void take_label_as_text();

 private:
  void choose_columns(const tables::Reader& reader, const DataOptions& options);
  /// Returns whether it has seen all of the file's rows.
  bool survey(const tables::TableFile& file, std::int64_t most_rows);
  bool decide_kinds();
  [[nodiscard]] bool knows_dates(const PlannedColumn& column) const { return has_dates_ && &column != &label(); }

  tables::ReadOptions reading_;
  tables::TableFiles found_;
  std::map<fs::path, std::set<std::int64_t>> lines_of_totals_;
  bool has_dates_;
  std::vector<PlannedColumn> columns_;  // The label is the last.
  std::size_t width_ = 0;
  bool has_seen_all_rows_ = false;
};

}  // namespace muster::train
