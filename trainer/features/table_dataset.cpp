// Loads tables in one pass. Values are stored provisionally, and are put right once the encoding is known.
#include <deque>
#include <set>

#include "base/format.hpp"
#include "base/wire.hpp"
#include "trainer/features/label_fit.hpp"
#include "trainer/features/table_plan.hpp"
#include "trainer/features/totals.hpp"
#include "trainer/tables/cells.hpp"
#include "trainer/tables/read_ahead.hpp"

namespace muster::train {
namespace {

using tables::Reader;

// Adds a value to the fingerprint, which only has to tell data sets apart that differ by accident.
std::uint64_t mixed(std::uint64_t hash, double value) {
  constexpr std::uint64_t golden_ratio = 0x9e3779b97f4a7c15U;
  return (std::rotl(hash, 23) ^ std::bit_cast<std::uint64_t>(value)) * golden_ratio;
}

// NA may be North America. As an input it can keep a category of its own whatever it means, and nothing is lost. A row
// without a label is skipped, so there NA has to be one or the other, and it is a gap unless the file or the user
// tells.
Dictionary::IsValue rule_for_gaps(const DataOptions& options, const PlannedColumn& column, bool is_label) {
  return [&options, type = column.type, is_label](std::string_view cell) {
    if (type == tables::ColumnType::text || std::ranges::count(options.not_missing, cell) > 0) return !cell.empty();
    if (is_label) return tables::is_doubtful_gap(cell);
    return options.recipe != Recipe::first && (cell == "NA" || tables::is_doubtful_gap(cell));
  };
}

class TableLoader {
 public:
  TableLoader(const DataOptions& options, TablePlan& plan, const Share& share, Dataset& dataset)
      : options_(options),
        plan_(plan),
        dataset_(dataset),
        label_(ColumnFit({plan.label().name}, plan.label().kind == ColumnKind::text,
                         rule_for_gaps(options, plan.label(), /*is_label=*/true)),
               options.task) {
    for (std::size_t source = 0; source < plan.inputs().size(); ++source) add_columns_of(source);
    dataset.encoding.model = options.model;
    dataset.encoding.missing = options.reading.missing;
    dataset.encoding.columns.resize(columns_.size());
    splitter_.emplace(dataset, share, options.validation.empty() ? options.holdout : 0);
  }

  /// Returns false if it has mended the plan, and the table must be loaded again.
  bool load() {
    if (!read_files(plan_.files(), /*validation=*/false)) return false;
    if (has_text_in_doubt() && plan_.survey_all_rows()) return false;
    if (!options_.validation.empty()) {
      const tables::TableFiles found = tables::find_tables(options_.validation, "--validation");
      std::ranges::copy(found.notes, std::back_inserter(dataset_.notes));
      warn_of_overlap(found.files);
      label_.match_by_meaning();
      for (ColumnFit& column : columns_) column.match_by_meaning(/*joins_gaps=*/true);
      if (!read_files(found.files, /*validation=*/true)) return false;
    }
    if (label_.should_be_text()) {
      plan_.take_label_as_text();
      return false;
    }
    finish();
    return true;
  }

 private:
  void warn_of_overlap(const std::vector<tables::TableFile>& validation) {
    std::set<fs::path> trained_on;
    for (const tables::TableFile& file : plan_.files()) trained_on.insert(fs::weakly_canonical(file.path));
    for (const tables::TableFile& file : validation) {
      if (!trained_on.contains(fs::weakly_canonical(file.path))) continue;
      dataset_.notes.push_back(cat("warning: ", file.path.string(),
                                   " is in both --data and --validation, so the held-out figures are too good"));
      return;
    }
  }

  // The first rows may have made text of a column that is numbers or dates further down.
  [[nodiscard]] bool has_text_in_doubt() const {
    for (std::size_t at = 0; at < columns_.size(); ++at) {
      if (!plan_.inputs()[sources_[at]].is_categorical && columns_[at].may_have_quantities()) return true;
    }
    return !plan_.label().is_categorical && label_.may_have_quantities();
  }

  void finish() {
    const Strings of_plan = plan_.notes();
    dataset_.notes.insert(dataset_.notes.begin(), of_plan.begin(), of_plan.end());
    if (dataset_.lanes.rows() == 0) throw input_error(options_.data.string(), " has no row with a label to train on");
    if (unlabelled_ > 0)
      dataset_.notes.push_back(
          cat("skipped ", count_of(unlabelled_, "row"), " without a label, the first at ", first_unlabelled_));
    if (!word_for_no_label_.empty())
      dataset_.notes.push_back(cat("warning: the label ", excerpt(word_for_no_label_),
                                   " is taken for a gap; if it is a class, pass --not-missing with it"));
    const int fewest_rows = fewest_rows_of_a_category();
    for (std::size_t at = 0; at < columns_.size(); ++at)
      dataset_.encoding.columns[at] = columns_[at].finish(options_.max_categories, fewest_rows);
    describe_columns();
    dataset_.encoding.label = label_.finish(dataset_.notes);
    finish_rows(dataset_.training, training_labels_);
    finish_rows(dataset_.held_out, held_out_labels_);
    // Plain char is unsigned on ARM, and a checkpoint must resume there too.
    for (const char letter : dataset_.encoding.to_json().dump()) hash_ = mixed(hash_, static_cast<signed char>(letter));
    dataset_.fingerprint = cat(dataset_.lanes.rows(), '+', dataset_.held_out_rows, '-', hash_);
    note_what_predicting_needs();
  }

  // A name that comes ten times says nothing of a class that one row in twenty has, yet a network would learn by heart
  // which rows those were. So a value needs enough rows that two of them are likely outside the commonest class.
  [[nodiscard]] int fewest_rows_of_a_category() const {
    constexpr int fewest = 2;
    constexpr double most = 50;
    if (options_.model == ModelKind::mlp || options_.recipe == Recipe::first) return fewest;
    return static_cast<int>(std::min(fewest / label_.share_outside_commonest_class(), most));
  }

  // This is no part of the fingerprint, since it does not change the training.
  void note_what_predicting_needs() {
    const tables::ReadOptions& reading = options_.reading;
    Encoding& encoding = dataset_.encoding;
    encoding.points_mark_thousands = had_points_for_thousands_ || reading.decimal == ',';
    encoding.layout = {reading.encoding, reading.delimiter, reading.decimal, reading.skip_rows};
    if (!has_header_) encoding.layout.width_without_header = static_cast<int>(plan_.width());
    for (std::size_t at = 0; at < columns_.size(); ++at) {
      Column& column = encoding.columns[at];
      if (!column.date_part) column.profile = columns_[at].profile();
      // New rows have later dates as a matter of course.
      if (column.date_part == DatePart::time) column.profile = columns_[at].profile().of_gaps_only();
    }
  }

  // A column of dates becomes one for each of their parts.
  void add_columns_of(std::size_t source) {
    const PlannedColumn& planned = plan_.inputs()[source];
    if (planned.kind != ColumnKind::date) {
      ColumnFit& fit = columns_.emplace_back(Column{planned.name}, planned.kind == ColumnKind::text,
                                             rule_for_gaps(options_, planned, /*is_label=*/false));
      if (options_.model == ModelKind::tabular && !fit.is_text()) fit.find_knots(planned.survey.smallest());
      sources_.push_back(source);
      return;
    }
    tables::DateOrder order = options_.reading.date_order;
    if (order == tables::DateOrder::unknown) order = planned.survey.date_order();
    for (const DatePart part : all_date_parts) {
      columns_.emplace_back(Column{.name = planned.name, .date_part = part, .date_order = order}, /*is_text=*/false);
      columns_.back().find_knots(part == DatePart::time ? tables::gap : 0);
      sources_.push_back(source);
    }
  }

  // Returns false if it has found a row of totals.
  bool read_files(const std::vector<tables::TableFile>& files, bool validation) {
    std::set<std::string> summaries;
    for (const tables::TableFile& file : files) {
      auto reader = plan_.open(file);
      const std::vector<int> planned_places = plan_.places_in(*reader);
      if (reader->names().size() > plan_.width()) {
        if (!reader->has_header())
          throw input_error(file.path.string(), " has ", reader->names().size(), " columns; expected ", plan_.width());
        dataset_.notes.push_back(cat(file.path.string(), " has more columns than ", plan_.files().front().path.string(),
                                     ", and they are not used"));
      }
      has_header_ = reader->has_header();
      const std::vector<int> numbers = places_of_numbers(planned_places);
      reader = tables::read_ahead(std::move(reader), numbers, places_of_texts(planned_places));
      std::vector<int> places;  // of columns_
      for (const std::size_t source : sources_) places.push_back(planned_places[source]);
      TotalsFinder totals(numbers);
      while (reader->next()) {
        totals.add_row(*reader);
        read_row(*reader, planned_places.back(), places, validation);
      }
      if (plan_.skip_totals(file, totals.rows_of_totals())) return false;
      summaries.insert(reader->summary());
      if (reader->had_points_for_thousands()) had_points_for_thousands_ = true;
    }
    std::string names = files.front().path;
    if (files.size() > 1) names += cat(" and ", files.size() - 1, " more");
    dataset_.notes.push_back(cat("read ", names, ": ", listed({summaries.begin(), summaries.end()})));
    return true;
  }

  // `places` are those of the plan's inputs, and then that of the label.
  [[nodiscard]] std::vector<int> places_of_numbers(const std::vector<int>& places) const {
    std::vector<int> numbers;
    if (!label_.is_text()) numbers.push_back(places.back());
    for (std::size_t at = 0; at < plan_.inputs().size(); ++at) {
      if (plan_.inputs()[at].kind == ColumnKind::number) numbers.push_back(places[at]);
    }
    return numbers;
  }

  [[nodiscard]] std::vector<int> places_of_texts(const std::vector<int>& places) const {
    std::vector<int> texts = {places.back()};  // The spelling of a label matters even if it is a number.
    for (std::size_t at = 0; at < plan_.inputs().size(); ++at) {
      if (plan_.inputs()[at].kind != ColumnKind::number) texts.push_back(places[at]);
    }
    return texts;
  }

  void read_row(Reader& reader, int label_place, const std::vector<int>& places, bool validation) {
    const double label = label_.read(reader, label_place);
    if (std::isnan(label)) {
      if (unlabelled_ == 0) first_unlabelled_ = reader.place();
      if (word_for_no_label_.empty() && label_.is_text()) word_for_no_label_ = reader.text(label_place);
      ++unlabelled_;
      return;
    }
    const auto [held_out, values] = splitter_->place(validation);
    std::uint64_t hash = mixed(hash_, label);  // A local can stay in a register throughout the loop.

    if (!held_out) label_.learn(label);
    std::deque<double>& labels = held_out ? held_out_labels_ : training_labels_;
    if (!values.empty()) labels.push_back(label);
    for (std::size_t at = 0; at < places.size(); ++at) {
      ColumnFit& column = columns_[at];
      const double value = column.read(reader, places[at]);
      hash = mixed(hash, value);
      if (!held_out) column.learn(value);
      if (!values.empty()) values[at] = column.provisional(value);
    }
    hash_ = hash;
  }

  // Replaces the provisional values by the final ones, and puts each label at the end of its row.
  void finish_rows(Rows& rows, std::deque<double>& labels) const {
    for (std::vector<float>& chunk : rows.chunks) {
      for (std::size_t begin = 0; begin < chunk.size(); begin += rows.width) {
        const std::span<float> row(&chunk[begin], rows.width);
        for (std::size_t at = 0; at < columns_.size(); ++at) row[at] = columns_[at].final(row[at]);
        row.back() = label_.final(labels.front());
        labels.pop_front();
      }
    }
  }

  void describe_columns() {
    std::map<std::string, Strings> groups;
    for (std::size_t at = 0; at < columns_.size(); ++at) {
      const Column& column = dataset_.encoding.columns[at];
      if (column.date_part.value_or(DatePart::time) != DatePart::time) continue;
      const std::string name = excerpt(column.name);
      if (column.categories) {
        groups["categories"].push_back(cat(name, " (", column.categories->size(), ')'));
      } else {
        groups[column.date_part ? "dates" : "numbers"].push_back(name);
      }
      if (columns_[at].has_rare_values()) groups["rare values share one category in"].push_back(name);
      if (columns_[at].has_matched_by_meaning())
        groups["other spellings in --validation are matched in"].push_back(name);
      if (columns_[at].profile().gaps() > 0) {
        const bool is_filled = !column.categories && column.knots.empty();
        const char* heading = is_filled ? "gaps are filled with the mean in" : "gaps are a category in";
        groups[heading].push_back(cat(name, " (", columns_[at].profile().gaps(), ')'));
      }
    }
    for (const auto& [heading, names] : groups) {
      // Every categorical column is named, so that one which was meant to hold numbers can be noticed.
      const std::string list = heading == "categories" ? join(names, ", ") : listed(names);
      dataset_.notes.push_back(cat(heading, ": ", list));
    }
  }

  const DataOptions& options_;
  TablePlan& plan_;
  Dataset& dataset_;
  LabelFit label_;
  std::vector<ColumnFit> columns_;
  std::vector<std::size_t> sources_;  // for each of those, its number among the plan's inputs
  std::optional<RowSplitter> splitter_;
  // Labels wait here as doubles until the task is known, because a float might make one class of two large numbers.
  std::deque<double> training_labels_;
  std::deque<double> held_out_labels_;
  std::int64_t unlabelled_ = 0;
  std::string first_unlabelled_;
  std::string word_for_no_label_;
  bool has_header_ = true;
  bool had_points_for_thousands_ = false;
  std::uint64_t hash_ = 0;
};

}  // namespace

void read_tables(const DataOptions& options, const Share& share, Dataset& dataset) {
  TablePlan plan(options);
  const Dataset empty = dataset;
  // The plan goes by the first rows. Where later ones prove it wrong, it is mended and the loading begins again.
  while (true) {
    try {
      if (TableLoader(options, plan, share, dataset).load()) return;
    } catch (const UnexpectedText&) {
      if (!plan.survey_all_rows()) throw;
    }
    dataset = empty;
  }
}

}  // namespace muster::train
