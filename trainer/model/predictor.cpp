#include "trainer/model/predictor.hpp"

#include <map>
#include <span>

#include "base/format.hpp"
#include "trainer/features/column_fit.hpp"
#include "trainer/model/network.hpp"
#include "trainer/tables/text_source.hpp"

namespace muster::train {
namespace {

constexpr int batch_rows = 1024;
constexpr int probability_digits = 6;

// A spreadsheet would run text that begins like a formula, so that gets an apostrophe.
std::string csv_field(std::string text) {
  if (text.size() > 1 && text.find_first_of("=+-@\t\r") == 0 && !parse_number(text)) text.insert(0, 1, '\'');
  if (text.find_first_of(",\"\r\n") == std::string::npos) return text;
  std::string quoted = "\"";
  for (const char letter : text) quoted.append(letter == '"' ? 2 : 1, letter);
  return quoted + '"';
}

std::string shortest(float value) {
  std::array<char, 32> text{};
  return {text.data(), std::to_chars(text.begin(), text.end(), value).ptr};
}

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
    for (int pixel = 0; pixel < model.encoding.pixels; ++pixel)
      columns_.push_back({cat(pixel), 0, 1.0 / model.encoding.scale});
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
    for (const Column& column : columns_)
      places.push_back(by_position ? static_cast<int>(places.size()) : reader.require(column.name, "the model"));
    return places;
  }

  void add_row(tables::Reader& reader, const std::vector<int>& places, std::string kept) {
    for (std::size_t at = 0; at < places.size(); ++at) values_.push_back(encode(reader, places[at], at));
    values_.push_back(0);  // Where the label would be.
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
    std::vector<float> outputs = network_.outputs(rows);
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
    constexpr double farthest = 1e30;  // The sums must fit a float too.
    if (std::abs(input) > farthest) throw input_error(reader.where(place), " is beyond the range of 32-bit floats");
    return static_cast<float>(input);
  }

  [[nodiscard]] std::string answer(std::span<float> outputs) const {
    if (classes_.empty()) return shortest(outputs.front());
    const auto best = std::ranges::max_element(outputs);
    const float largest = *best;
    double sum = 0;
    for (float& value : outputs) sum += value = std::exp(value - largest);
    std::string text = classes_[best - outputs.begin()];
    for (const float value : outputs) text.append(",").append(significant(value / sum, probability_digits));
    return text;
  }

  Device& device_;
  const Print& print_;
  std::vector<Column> columns_;
  Strings classes_;
  std::vector<std::map<std::string, float>> codes_;  // by column and category
  Dictionary spelling_;
  Network network_;
  Buffer<backend::Feature> features_;
  Buffer<float> table_;
  std::vector<float> values_;
  Strings kept_;  // each row's start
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
  options.reading.hint = predictor.first_name();
  std::ranges::copy(model.encoding.missing, std::back_inserter(options.reading.missing));
  std::string unprinted = header(model, options.keep);
  for (const fs::path& file : tables::find_tables(options.data, "--data")) {
    const auto reader = tables::open_table(file, options.reading);
    const std::vector<int> places = predictor.find_columns(*reader);
    std::vector<int> kept_places;
    for (const std::string& name : options.keep) kept_places.push_back(reader->require(name, "--keep"));
    print(std::exchange(unprinted, ""));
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
