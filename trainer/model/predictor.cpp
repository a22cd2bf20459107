#include "trainer/model/predictor.hpp"

#include <numeric>
#include <span>

#include "base/format.hpp"
#include "muster/error.hpp"
#include "trainer/features/row_encoder.hpp"
#include "trainer/model/network.hpp"
#include "trainer/tables/decoder.hpp"
#include "trainer/tables/table_files.hpp"

namespace muster::train {
namespace {

constexpr int batch_rows = 1024;
constexpr int probability_digits = 6;

std::string csv_field(std::string text, bool is_exact) {
  // A spreadsheet would run text that begins like a formula, unless an apostrophe precedes it.
  const bool looks_like_formula = text.size() > 1 && text.find_first_of("=+-@\t\r") == 0 && !parse_number(text);
  if (looks_like_formula && !is_exact) text.insert(0, 1, '\'');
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

// The columns of the output that follow the kept ones.
class Answers {
 public:
  Answers(const Encoding& encoding, const PredictOptions& options)
      : classes_(encoding.label.categories.value_or(Strings{})),
        top_(std::min<std::size_t>(options.top, classes_.size())) {
    if (options.top > 0 && classes_.empty())
      throw usage_error("--top needs a classifier, and this model is a regression");
    for (const std::string& name : classes_) fields_.push_back(csv_field(name, options.is_exact));
  }

  [[nodiscard]] Strings names() const {
    Strings names = {"prediction"};
    for (std::size_t place = 1; place <= top_; ++place) {
      names.push_back(cat("class_", place));
      names.push_back(cat("probability_", place));
    }
    if (top_ > 0) return names;
    for (const std::string& name : classes_) names.push_back("probability_" + name);
    return names;
  }

  [[nodiscard]] std::string fields(std::span<const float> outputs) const {
    if (classes_.empty()) return shortest(outputs.front());
    const auto best_class = std::ranges::max_element(outputs) - outputs.begin();
    const std::vector<double> probabilities = softmax(outputs);
    std::string text = fields_[best_class];
    if (top_ == 0) {
      for (const double probability : probabilities) text += ',' + significant(probability, probability_digits);
      return text;
    }
    std::vector<std::size_t> all(classes_.size());
    std::iota(all.begin(), all.end(), 0);
    std::vector<std::size_t> likeliest(top_);
    const auto place_of = [&](std::size_t number) { return std::pair(-outputs[number], number); };
    std::ranges::partial_sort_copy(all, likeliest, {}, place_of, place_of);
    for (const std::size_t number : likeliest)
      text += cat(',', fields_[number], ',', significant(probabilities[number], probability_digits));
    return text;
  }

 private:
  Strings classes_;
  std::size_t top_;
  Strings fields_;  // the classes, as CSV
};

// Collects rows until they make a batch, and then prints their predictions.
class Predictor {
 public:
  Predictor(Device& device, const Model& model, const Answers& answers, const Print& print)
      : device_(device),
        encoding_(model.encoding),
        answers_(answers),
        print_(print),
        network_(device, {model.layers}, batch_rows),
        table_(device.allocate<float>(std::size_t{batch_rows} * model.encoding.stored_width())) {
    network_.parameters().load(model.parameters);
  }

  void add_row(RowEncoder& encoder, tables::Reader& reader, std::string kept) {
    encoder.encode(reader, values_);
    kept_.push_back(std::move(kept));
    if (kept_.size() == batch_rows) flush();
  }

  void flush() {
    device_.upload(table_.data(), values_);
    network_.forward(
        {.table = table_.data(), .stored_width = encoding_.stored_width(), .rows = static_cast<int>(kept_.size())});
    const std::vector<float> outputs = network_.outputs();
    const std::size_t width = encoding_.outputs();
    std::string text;
    for (std::size_t row = 0; row < kept_.size(); ++row)
      text += cat(kept_[row], answers_.fields(std::span(outputs).subspan(row * width, width)), '\n');
    print_(text);
    values_.clear();
    kept_.clear();
  }

 private:
  Device& device_;
  const Encoding& encoding_;
  const Answers& answers_;
  const Print& print_;
  Network network_;
  Buffer<float> table_;
  std::vector<float> values_;  // the encoded rows of the batch so far
  Strings kept_;               // the --keep columns of each of those rows, as CSV
};

std::string header(const Answers& answers, const PredictOptions& options) {
  Strings names = options.keep;
  std::ranges::move(answers.names(), std::back_inserter(names));
  for (std::string& name : names) name = csv_field(name, options.is_exact);
  return join(names, ",") + '\n';
}

}  // namespace

void predict(Device& device, const Model& model, PredictOptions options, const Print& print, const Print& note) {
  const Answers answers(model.encoding, options);
  Predictor predictor(device, model, answers, print);
  RowEncoder encoder(model.encoding, options.reading.date_order);
  options.reading.expected_name = encoder.first_name();
  options.reading.points_mark_thousands = model.encoding.points_mark_thousands;
  std::ranges::copy(model.encoding.missing, std::back_inserter(options.reading.missing));
  tables::TableFiles found = tables::find_tables(options.data, "--data");
  tables::take_partitions_of_whole_paths(found);  // --data may be one partition of the table that was trained on.
  std::ranges::for_each(found.notes, note);
  for (const tables::TableFile& file : found.files) {
    const auto reader = tables::open_table(file, options.reading);
    encoder.begin_file(*reader);
    std::error_code unreadable;
    const bool can_be_read_twice = fs::is_regular_file(file.path, unreadable);
    if (encoder.needs_date_order() && can_be_read_twice)
      encoder.learn_date_order(*tables::open_table(file, options.reading));
    std::vector<int> kept_places;
    for (const std::string& name : options.keep) kept_places.push_back(reader->require(name, "--keep"));
    // The header waits until the first file's columns are found, so that a wrong file prints nothing but its error.
    if (&file == &found.files.front()) print(header(answers, options));
    while (reader->next()) {
      std::string kept;
      for (const int place : kept_places)
        kept += csv_field(tables::as_utf8(reader->written_text(place)), options.is_exact) + ',';
      predictor.add_row(encoder, *reader, std::move(kept));
    }
    predictor.flush();
    note(cat("read ", file.path.string(), ": ", reader->summary()));
  }
  std::ranges::for_each(encoder.notes(), note);
}

}  // namespace muster::train
