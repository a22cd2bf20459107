#include "trainer/model/predictor.hpp"

#include <map>
#include <span>

#include "base/format.hpp"
#include "trainer/features/column_fit.hpp"
#include "trainer/model/network.hpp"
#include "trainer/tables/table_files.hpp"
#include "trainer/tables/text_source.hpp"

namespace muster::train {
namespace {

constexpr int batch_rows = 1024;
constexpr int probability_digits = 6;

std::string csv_field(std::string text) {
  // A spreadsheet would run text that begins like a formula, unless an apostrophe precedes it.
  const bool looks_like_formula = text.size() > 1 && text.find_first_of("=+-@\t\r") == 0 && !parse_number(text);
  if (looks_like_formula) text.insert(0, 1, '\'');
  if (text.find_first_of(",\"\r\n") == std::string::npos) return text;
  std::string quoted = "\"";
  for (const char letter : text) {
    if (letter == '"') quoted += '"';
    quoted += letter;
  }
  return quoted + '"';
}

// The shortest text that reads back as the same float.
std::string shortest(float value) {
  std::array<char, 32> text{};
  char* const end = std::to_chars(text.begin(), text.end(), value).ptr;
  return {text.data(), end};
}

std::vector<double> softmax(std::span<const float> logits) {
  const float largest = std::ranges::max(logits);  // Subtracting it keeps the exponentials from overflowing.
  std::vector<double> probabilities;
  probabilities.reserve(logits.size());
  double sum = 0;
  for (const float logit : logits) {
    const float exponential = std::exp(logit - largest);
    probabilities.push_back(exponential);
    sum += exponential;
  }
  for (double& probability : probabilities) probability /= sum;
  return probabilities;
}

// Collects rows until they make a batch, and then prints their predictions.
class Predictor {
 public:
  Predictor(Device& device, const Model& model, const Print& print)
      : device_(device),
        print_(print),
        columns_(model.encoding.columns),
        network_(device, {model.widths}, batch_rows),
        features_(device.copy_of(model.encoding.features())),
        table_(device.allocate<float>(std::size_t{batch_rows} * model.encoding.stored_width())) {
    network_.load_parameters(model.parameters);
    // Pixels are treated as columns of numbers, whose deviation does the scaling.
    for (int pixel = 0; pixel < model.encoding.pixels; ++pixel)
      columns_.push_back({.name = cat(pixel), .mean = 0, .deviation = 1.0 / model.encoding.scale});
    for (const std::string& name : model.encoding.label.categories.value_or(Strings{}))
      classes_.push_back(csv_field(name));
    for (const Column& column : columns_) {
      auto& codes = codes_.emplace_back();
      for (const std::string& category : column.categories.value_or(Strings{}))
        codes.emplace(category, static_cast<float>(codes.size()));
    }
  }

  [[nodiscard]] const std::string& first_name() const { return columns_.front().name; }

  // A file without names matches by position, if it has just the model's columns.
  [[nodiscard]] std::vector<int> find_columns(const tables::Reader& reader) const {
    const bool by_position = !reader.has_header() && reader.names().size() == columns_.size();
    std::vector<int> places;
    for (int at = 0; at < std::ssize(columns_); ++at) {
      if (by_position) {
        places.push_back(at);
      } else {
        places.push_back(reader.require(columns_[at].name, "the model"));
      }
    }
    return places;
  }

  void add_row(tables::Reader& reader, const std::vector<int>& places, std::string kept) {
    for (std::size_t at = 0; at < places.size(); ++at) values_.push_back(encode(reader, places[at], at));
    values_.push_back(0);  // The backend expects a label at the end of each row.
    kept_.push_back(std::move(kept));
    if (kept_.size() == batch_rows) flush();
  }

  void flush() {
    device_.upload(table_.data(), values_);
    const auto rows = static_cast<int>(kept_.size());
    network_.forward({.table = table_.data(),
                      .stored_width = static_cast<int>(columns_.size()) + 1,
                      .rows = rows,
                      .features = features_.size() == 0 ? nullptr : features_.data()});
    const std::vector<float> outputs = network_.outputs(rows);
    const std::size_t width = std::max<std::size_t>(classes_.size(), 1);
    std::string text;
    for (std::size_t row = 0; row < kept_.size(); ++row)
      text += cat(kept_[row], answer(std::span(outputs).subspan(row * width, width)), '\n');
    print_(text);
    values_.clear();
    kept_.clear();
  }

 private:
  float encode(tables::Reader& reader, int place, std::size_t at) const {
    const Column& column = columns_[at];
    if (column.categories) {
      const auto code = codes_[at].find(spelling_.canonical(reader.text(place)));
      return code == codes_[at].end() ? static_cast<float>(column.categories->size()) : code->second;
    }
    const double value = reader.number(place);
    if (value == tables::no_number)
      throw not_a_number(reader, place, "mend it, or pass --missing with that text, or --decimal");
    const double input = std::isnan(value) ? 0 : (value - column.mean) / column.deviation;
    constexpr double farthest = 1e30;  // This leaves room for the layers' sums, which must fit a float too.
    if (std::abs(input) > farthest) throw input_error(reader.where(place), " is beyond the range of 32-bit floats");
    return static_cast<float>(input);
  }

  // The end of a row: the predicted quantity, or the predicted class followed by each class's probability.
  [[nodiscard]] std::string answer(std::span<const float> outputs) const {
    if (classes_.empty()) return shortest(outputs.front());
    const auto best_class = std::ranges::max_element(outputs) - outputs.begin();
    std::string text = classes_[best_class];
    for (const double probability : softmax(outputs)) {
      text += ',';
      text += significant(probability, probability_digits);
    }
    return text;
  }

  Device& device_;
  const Print& print_;
  std::vector<Column> columns_;
  Strings classes_;
  std::vector<std::map<std::string, float>> codes_;  // by column and category
  Dictionary spelling_;  // It stays empty, and serves only to spell categories as training did.
  Network network_;
  Buffer<backend::Feature> features_;
  Buffer<float> table_;
  std::vector<float> values_;  // the encoded rows of the batch so far
  Strings kept_;               // the --keep columns of each of those rows, as CSV
};

std::string header(const Model& model, Strings names) {
  names.emplace_back("prediction");
  for (const std::string& name : model.encoding.label.categories.value_or(Strings{}))
    names.push_back("probability_" + name);
  std::ranges::transform(names, names.begin(), csv_field);
  return join(names, ",") + '\n';
}

}  // namespace

void predict(Device& device, const Model& model, PredictOptions options, const Print& print, const Print& note) {
  Predictor predictor(device, model, print);
  options.reading.expected_name = predictor.first_name();
  std::ranges::copy(model.encoding.missing, std::back_inserter(options.reading.missing));
  bool header_is_printed = false;
  for (const fs::path& file : tables::find_tables(options.data, "--data")) {
    const auto reader = tables::open_table(file, options.reading);
    const std::vector<int> places = predictor.find_columns(*reader);
    std::vector<int> kept_places;
    for (const std::string& name : options.keep) kept_places.push_back(reader->require(name, "--keep"));
    // The header waits until the first file's columns are found, so that a wrong file prints nothing but its error.
    if (!header_is_printed) print(header(model, options.keep));
    header_is_printed = true;
    while (reader->next()) {
      std::string kept;
      for (const int place : kept_places) kept += csv_field(tables::as_utf8(reader->text(place))) + ',';
      predictor.add_row(*reader, places, std::move(kept));
    }
    predictor.flush();
    note(cat("read ", file.string(), ": ", reader->summary()));
  }
}

}  // namespace muster::train
