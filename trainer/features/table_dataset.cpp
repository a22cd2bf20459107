// Loads tables in one pass. Values are stored provisionally, and are put right once the encoding is known.
#include <deque>
#include <set>

#include "base/format.hpp"
#include "base/wire.hpp"
#include "trainer/features/label_fit.hpp"
#include "trainer/tables/cells.hpp"
#include "trainer/tables/read_ahead.hpp"
#include "trainer/tables/table_files.hpp"

namespace muster::train {
namespace {

using Kind = ColumnFit::Kind;
using tables::Reader;

constexpr int sampled_rows = 1000;
constexpr std::size_t most_listed = 8;

std::string listed(Strings names) {
  const std::size_t count = names.size();
  if (count <= most_listed) return join(names, ", ");
  names.resize(most_listed);
  return cat(join(names, ", "), " and ", count - most_listed, " more");
}

int find_label(const Reader& reader, const std::string& asked) {
  if (!asked.empty()) return reader.require(asked, "--label");
  if (!reader.has_header()) return reader.require("-1", "--label");
  const std::optional<int> target = reader.find("target");
  if (target && !reader.find("label")) return *target;
  return reader.require("label", "the label (name it with --label)");
}

// Decides each column's kind by a majority of its first cells, not counting gaps. "1, 2, NA, oops, 5" has three numbers
// to one text, so it holds numbers, and "oops" will be an error. If any text made a column categorical, one typo would
// change the model unnoticed. A tie means text, and a column of nothing but gaps stays unknown.
std::vector<Kind> sample_kinds(Reader& reader) {
  std::vector<int> lead(reader.names().size());  // numbers minus texts, for each column
  std::vector<Kind> kinds(lead.size(), Kind::unknown);
  for (int row = 0; row < sampled_rows; ++row) {
    if (!reader.next()) break;
    for (int column = 0; column < std::ssize(lead); ++column) {
      const double value = reader.number(column);
      if (std::isnan(value)) continue;
      // A number with the other decimal mark counts too, so that it is reported and does not become a category.
      const bool is_number = value != tables::no_number || tables::read_number(reader.text(column), '.') ||
                             tables::read_number(reader.text(column), ',');
      lead[column] += is_number ? 1 : -1;
      kinds[column] = lead[column] > 0 ? Kind::number : Kind::text;
    }
  }
  return kinds;
}

// Adds a value to the fingerprint, which only has to tell data sets apart that differ by accident.
std::uint64_t mixed(std::uint64_t hash, double value) {
  constexpr std::uint64_t golden_ratio = 0x9e3779b97f4a7c15U;
  return (std::rotl(hash, 23) ^ std::bit_cast<std::uint64_t>(value)) * golden_ratio;
}

class TableLoader {
 public:
  TableLoader(const DataOptions& options, const Share& share, Dataset& dataset)
      : options_(options),
        reading_(options.reading),
        files_(tables::find_tables(options.data, "--data")),
        dataset_(dataset) {
    reading_.expected_name = options.label;
    choose_columns(*open(files_.front()));
    dataset.encoding.missing = reading_.missing;
    dataset.encoding.columns.resize(columns_.size());
    splitter_.emplace(dataset, share, options.validation.empty() ? options.holdout : 0);
  }

  void load() {
    read_files(files_, /*validation=*/false);
    if (!options_.validation.empty())
      read_files(tables::find_tables(options_.validation, "--validation"), /*validation=*/true);
    if (dataset_.lanes.rows() == 0) throw input_error(options_.data.string(), " has no row with a label to train on");
    if (unlabelled_ > 0)
      dataset_.notes.push_back(
          cat("skipped ", count_of(unlabelled_, "row"), " without a label, the first at ", first_unlabelled_));
    for (std::size_t at = 0; at < columns_.size(); ++at)
      dataset_.encoding.columns[at] = columns_[at].finish(options_.max_categories);
    describe_columns();
    dataset_.encoding.label = label_->finish(dataset_.notes);
    finish_rows(dataset_.training, training_labels_);
    finish_rows(dataset_.held_out, held_out_labels_);
    // Plain char is unsigned on ARM, and a checkpoint must resume there too.
    for (const char letter : dataset_.encoding.to_json().dump()) hash_ = mixed(hash_, static_cast<signed char>(letter));
    dataset_.fingerprint = cat(dataset_.lanes.rows(), '+', dataset_.held_out_rows, '-', hash_);
  }

 private:
  // A pipe will not do, because the first file is read twice, and every rank reads every file.
  [[nodiscard]] std::unique_ptr<Reader> open(const fs::path& file) const {
    std::error_code ignored;
    if (!fs::is_regular_file(file, ignored)) throw input_error("cannot train on ", file.string(), ": it is not a file");
    return tables::open_table(file, reading_);
  }

  void choose_columns(Reader& reader) {
    const int label = find_label(reader, options_.label);
    std::set<int> dropped;
    std::set<int> categorical;
    for (const std::string& name : options_.drop) dropped.insert(reader.require(name, "--drop"));
    for (const std::string& name : options_.categorical) categorical.insert(reader.require(name, "--categorical"));
    // pandas writes its row numbers as a first column without a name.
    const bool starts_with_index = reader.names().front() == "Unnamed: 0" && label != 0 && !categorical.contains(0);
    if (starts_with_index && !dropped.contains(0)) {
      dropped.insert(0);
      dataset_.notes.emplace_back("dropped the first column: it has no name, as row numbers do");
    }
    const std::vector<Kind> kinds = sample_kinds(reader);
    for (int column = 0; column < std::ssize(kinds); ++column) {
      const Kind kind = categorical.contains(column) ? Kind::text : kinds[column];
      const bool is_label = column == label;
      ColumnFit fit(reader.names()[column], kind, is_label);
      if (is_label) {
        label_.emplace(std::move(fit), options_.task);
      } else if (!dropped.contains(column)) {
        columns_.push_back(std::move(fit));
      }
    }
    if (columns_.empty())
      throw input_error(files_.front().string(), " has no column but the label; see --delimiter and --drop");
    width_ = reader.names().size();
  }

  void read_files(const std::vector<fs::path>& files, bool validation) {
    std::set<std::string> summaries;
    for (const fs::path& file : files) {
      auto reader = open(file);
      const int label = reader->require(label_->name(), "the label");
      std::vector<int> places;  // where this file has each of columns_, since files may order them differently
      for (const ColumnFit& column : columns_)
        places.push_back(reader->require(column.name(), "the table that " + files_.front().string() + " begins"));
      if (reader->names().size() > width_) {
        if (!reader->has_header())
          throw input_error(file.string(), " has ", reader->names().size(), " columns; expected ", width_);
        dataset_.notes.push_back(
            cat(file.string(), " has more columns than ", files_.front().string(), ", and they are not used"));
      }
      reader = reading_ahead(std::move(reader), label, places);
      while (reader->next()) read_row(*reader, label, places, validation);
      summaries.insert(reader->summary());
    }
    std::string names = files.front();
    if (files.size() > 1) names += cat(" and ", files.size() - 1, " more");
    dataset_.notes.push_back(cat("read ", names, ": ", listed({summaries.begin(), summaries.end()})));
  }

  [[nodiscard]] std::unique_ptr<Reader> reading_ahead(std::unique_ptr<Reader> reader, int label_place,
                                                      const std::vector<int>& places) const {
    std::vector<int> numbers;
    std::vector<int> texts;
    // A column of unknown kind may turn out to be either, so it is read both ways.
    const auto want = [&](int place, Kind kind) {
      if (kind != Kind::text) numbers.push_back(place);
      if (kind != Kind::number) texts.push_back(place);
    };
    want(label_place, label_->kind());
    for (std::size_t at = 0; at < places.size(); ++at) want(places[at], columns_[at].kind());
    return tables::read_ahead(std::move(reader), numbers, texts);
  }

  void read_row(Reader& reader, int label_place, const std::vector<int>& places, bool validation) {
    const double label = label_->read(reader, label_place);
    if (std::isnan(label)) {
      if (unlabelled_ == 0) first_unlabelled_ = reader.place();
      ++unlabelled_;
      return;
    }
    const auto [held_out, values] = splitter_->place(validation);
    std::uint64_t hash = mixed(hash_, label);  // A local can stay in a register throughout the loop.

    if (!held_out) label_->learn(label);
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
        row.back() = label_->final(labels.front());
        labels.pop_front();
      }
    }
  }

  void describe_columns() {
    std::map<std::string, Strings> groups;
    for (std::size_t at = 0; at < columns_.size(); ++at) {
      const auto& categories = dataset_.encoding.columns[at].categories;
      const std::string name = excerpt(columns_[at].name());
      if (categories) {
        groups["categories"].push_back(cat(name, " (", categories->size(), ')'));
      } else {
        groups["numbers"].push_back(name);
      }
      if (columns_[at].has_rare_values()) groups["rare values share one category in"].push_back(name);
      if (columns_[at].gaps() > 0) {
        const char* heading = categories ? "gaps are a category in" : "gaps are filled with the mean in";
        groups[heading].push_back(cat(name, " (", columns_[at].gaps(), ')'));
      }
    }
    for (const auto& [heading, names] : groups) {
      // Every categorical column is named, so that one which was meant to hold numbers can be noticed.
      const std::string list = heading == "categories" ? join(names, ", ") : listed(names);
      dataset_.notes.push_back(cat(heading, ": ", list));
    }
  }

  const DataOptions& options_;
  tables::ReadOptions reading_;
  std::vector<fs::path> files_;
  Dataset& dataset_;
  std::vector<ColumnFit> columns_;
  std::optional<LabelFit> label_;
  std::size_t width_ = 0;  // the first file's number of columns
  std::optional<RowSplitter> splitter_;
  // Labels wait here as doubles until the task is known, because a float might make one class of two large numbers.
  std::deque<double> training_labels_;
  std::deque<double> held_out_labels_;
  std::int64_t unlabelled_ = 0;
  std::string first_unlabelled_;
  std::uint64_t hash_ = 0;
};

}  // namespace

void read_tables(const DataOptions& options, const Share& share, Dataset& dataset) {
  TableLoader(options, share, dataset).load();
}

}  // namespace muster::train
