// Reads tables in one pass. Values are kept provisionally, and put right when the encoding is known.
#include <deque>
#include <set>

#include "base/format.hpp"
#include "base/wire.hpp"
#include "trainer/features/label_fit.hpp"
#include "trainer/tables/cells.hpp"
#include "trainer/tables/read_ahead.hpp"

namespace muster::train {
namespace {

using Kind = ColumnFit::Kind;
using tables::Reader;

constexpr int sampled_rows = 1000;
constexpr std::size_t most_listed = 8;

std::string listed(Strings names) {
  const std::size_t count = names.size();
  names.resize(std::min(count, most_listed));
  return join(names, ", ") + (count > most_listed ? cat(" and ", count - most_listed, " more") : "");
}

int find_label(const Reader& reader, const std::string& asked) {
  if (!asked.empty()) return reader.require(asked, "--label");
  if (!reader.has_header()) return reader.require("-1", "--label");
  return reader.find("target") && !reader.find("label") ? *reader.find("target")
                                                        : reader.require("label", "the label (name it with --label)");
}

// A column that is mostly numbers is one of numbers, and its text is an error: it must not become categories unnoticed.
std::vector<Kind> sample_kinds(Reader& reader) {
  std::vector<int> lead(reader.names().size());  // of numbers over texts
  std::vector<Kind> kinds(lead.size(), Kind::unknown);
  for (int row = 0; row < sampled_rows && reader.next(); ++row) {
    for (int column = 0; column < std::ssize(lead); ++column) {
      const double value = reader.number(column);
      if (std::isnan(value)) continue;
      const bool is_number = value != tables::no_number || tables::read_number(reader.text(column), '.') ||
                             tables::read_number(reader.text(column), ',');
      lead[column] += is_number ? 1 : -1;
      kinds[column] = lead[column] > 0 ? Kind::number : Kind::text;
    }
  }
  return kinds;
}

std::uint64_t mixed(std::uint64_t hash, double value) {
  return (std::rotl(hash, 23) ^ std::bit_cast<std::uint64_t>(value)) * 0x9e3779b97f4a7c15U;
}

class TableLoader {
 public:
  TableLoader(const DataOptions& options, const Share& share, Dataset& dataset)
      : options_(options),
        reading_(options.reading),
        files_(tables::find_tables(options.data, "--data")),
        dataset_(dataset) {
    reading_.hint = options.label;
    choose_columns(*open(files_.front()));
    dataset.encoding.missing = reading_.missing;
    dataset.encoding.columns.resize(columns_.size());
    dealer_.emplace(dataset, share, options.validation.empty() ? options.holdout : 0);
  }

  void load() {
    read_files(files_, false);
    if (!options_.validation.empty()) read_files(tables::find_tables(options_.validation, "--validation"), true);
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
    for (const char letter : dataset_.encoding.to_json().dump()) hash_ = mixed(hash_, letter);
    dataset_.fingerprint = cat(dataset_.lanes.rows(), '+', dataset_.held_out_rows, '-', hash_);
  }

 private:
  // The first file is read twice, and each rank reads them all.
  [[nodiscard]] std::unique_ptr<Reader> open(const fs::path& file) const {
    if (std::error_code ignored; !fs::is_regular_file(file, ignored))
      throw input_error("cannot train on ", file.string(), ": it is not a file");
    return tables::open_table(file, reading_);
  }

  void choose_columns(Reader& reader) {
    const int label = find_label(reader, options_.label);
    std::set<int> dropped;
    std::set<int> categorical;
    for (const std::string& name : options_.drop) dropped.insert(reader.require(name, "--drop"));
    for (const std::string& name : options_.categorical) categorical.insert(reader.require(name, "--categorical"));
    if (reader.names().front() == "Unnamed: 0" && label != 0 && !categorical.contains(0) && dropped.insert(0).second)
      dataset_.notes.emplace_back("dropped the first column: it has no name, as row numbers do");
    const std::vector<Kind> kinds = sample_kinds(reader);
    for (int column = 0; column < std::ssize(kinds); ++column) {
      ColumnFit fit(reader.names()[column], categorical.contains(column) ? Kind::text : kinds[column], column == label);
      if (column == label)
        label_.emplace(std::move(fit), options_.task);
      else if (!dropped.contains(column))
        columns_.push_back(std::move(fit));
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
      std::vector<int> places;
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
    dataset_.notes.push_back(cat("read ", files.front().string(),
                                 files.size() > 1 ? cat(" and ", files.size() - 1, " more") : "", ": ",
                                 listed({summaries.begin(), summaries.end()})));
  }

  [[nodiscard]] std::unique_ptr<Reader> reading_ahead(std::unique_ptr<Reader> reader, int label_place,
                                                      const std::vector<int>& places) const {
    std::vector<int> numbers;
    std::vector<int> texts;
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
      if (unlabelled_++ == 0) first_unlabelled_ = reader.place();
      return;
    }
    const auto [held_out, values] = dealer_->place(validation);
    std::uint64_t hash = mixed(hash_, label);

    if (!held_out) label_->learn(label);
    if (!values.empty()) (held_out ? held_out_labels_ : training_labels_).push_back(label);
    for (std::size_t at = 0; at < places.size(); ++at) {
      ColumnFit& column = columns_[at];
      const double value = column.read(reader, places[at]);
      hash = mixed(hash, value);
      if (!held_out) column.learn(value);
      if (!values.empty()) values[at] = column.provisional(value);
    }
    hash_ = hash;
  }

  void finish_rows(Rows& rows, std::deque<double>& labels) const {
    for (std::vector<float>& chunk : rows.chunks) {
      for (auto value = chunk.begin(); value != chunk.end(); labels.pop_front()) {
        for (const ColumnFit& column : columns_) {
          *value = column.final(*value);
          ++value;
        }
        *value++ = label_->final(labels.front());
      }
    }
  }

  void describe_columns() {
    std::map<std::string, Strings> groups;
    for (std::size_t at = 0; at < columns_.size(); ++at) {
      const auto& categories = dataset_.encoding.columns[at].categories;
      const std::string name = excerpt(columns_[at].name());
      groups[categories ? "categories" : "numbers"].push_back(categories ? cat(name, " (", categories->size(), ')')
                                                                         : name);
      if (columns_[at].is_cut()) groups["rare values share one category in"].push_back(name);
      if (columns_[at].gaps() > 0)
        groups[categories ? "gaps are a category in" : "gaps are filled with the mean in"].push_back(
            cat(name, " (", columns_[at].gaps(), ')'));
    }
    for (const auto& [heading, names] : groups)
      dataset_.notes.push_back(cat(heading, ": ", heading == "categories" ? join(names, ", ") : listed(names)));
  }

  const DataOptions& options_;
  tables::ReadOptions reading_;
  std::vector<fs::path> files_;
  Dataset& dataset_;
  std::vector<ColumnFit> columns_;
  std::optional<LabelFit> label_;
  std::size_t width_ = 0;
  std::optional<Dealer> dealer_;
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
