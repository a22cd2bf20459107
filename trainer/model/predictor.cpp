#include "trainer/model/predictor.hpp"

#include <numeric>
#include <span>

#include "base/format.hpp"
#include "muster/error.hpp"
#include "trainer/features/row_encoder.hpp"
#include "trainer/model/network.hpp"
#include "trainer/tables/table_files.hpp"

namespace muster::train {
namespace {

constexpr int batch_rows = 1024;
constexpr int probability_digits = 6;

// Such as =A1, -1+2 and @SUM(A1), but not -ve or +4912345.
bool is_formula(std::string_view text) {
  text = trim(text);
  if (text.size() < 2 || parse_number(text)) return false;
  if (text.front() == '=') return true;
  return contains("+-@", text.substr(0, 1)) && text.find_first_of("+-*/^&=<>%|!()[]{}", 1) != std::string_view::npos;
}

// Turns texts into fields of a CSV file, and counts those that it keeps a spreadsheet from computing with.
class FieldWriter {
 public:
  explicit FieldWriter(bool is_exact) : is_exact_(is_exact) {}

  std::string operator()(std::string_view given) {
    std::string text(given);
    if (!is_exact_ && is_formula(text)) {
      if (guarded_ == 0) first_guarded_ = text;
      ++guarded_;
      text.insert(0, 1, '\'');
    }
    if (text.find_first_of(",\"\r\n") == std::string::npos) return text;
    std::string quoted = "\"";
    for (const char letter : text) {
      if (letter == '"') quoted += '"';
      quoted += letter;
    }
    return quoted + '"';
  }

  void tell_of_guards(const Log& log) const {
    if (guarded_ == 0) return;
    log.warn(cat("put an apostrophe before ", count_of(guarded_, "cell"),
                 " that a spreadsheet would compute with, such as ", excerpt(first_guarded_),
                 "; --exact leaves them as they are"));
  }

 private:
  bool is_exact_;
  std::int64_t guarded_ = 0;
  std::string first_guarded_;
};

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
  Answers(const Encoding& encoding, const PredictOptions& options, FieldWriter& field)
      : field_(field),
        classes_(encoding.label.categories.value_or(Strings{})),
        top_(std::min<std::size_t>(options.top, classes_.size())) {
    if (options.top > 0 && classes_.empty())
      throw usage_error("--top needs a classifier, and this model is a regression");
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
    std::string text = field_(classes_[best_class]);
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
      text += cat(',', field_(classes_[number]), ',', significant(probabilities[number], probability_digits));
    return text;
  }

 private:
  FieldWriter& field_;
  Strings classes_;
  std::size_t top_;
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

std::string header(const Answers& answers, const PredictOptions& options, FieldWriter& field) {
  Strings names = options.keep;
  std::ranges::move(answers.names(), std::back_inserter(names));
  for (std::string& name : names) name = field(name);
  return join(names, ",") + '\n';
}

bool can_be_read_twice(const tables::TableFile& file) {
  std::error_code unreadable;
  return fs::is_regular_file(file.path, unreadable);
}

// A cell is to mean what it meant in training.
tables::ReadOptions with_trainings_spellings(tables::ReadOptions options, const Encoding& encoding) {
  options.keeps_empty_rows = true;
  options.points_mark_thousands = encoding.points_mark_thousands;
  std::ranges::copy(encoding.missing, std::back_inserter(options.missing));
  if (!encoding.layout.encoding.empty()) options.usual_encoding = encoding.layout.encoding;
  return options;
}

bool has_usable_first_row(const tables::TableFile& file, const tables::ReadOptions& options, const Encoding& encoding) {
  try {
    const auto reader = tables::open_table(file, options);
    RowEncoder encoder(encoding, options.date_order);
    encoder.begin_file(*reader);
    std::vector<float> values;
    if (reader->next()) encoder.encode(*reader, values);
    return true;
  } catch (const Error&) {
    return false;
  }
}

// A file that makes sense as it stands is read so. Any other is laid out as the training's were.
tables::ReadOptions options_for(const tables::TableFile& file, tables::ReadOptions options, const Encoding& encoding) {
  const Layout& layout = encoding.layout;
  if (layout.width_without_header > 0) options.no_header = true;
  const bool had_own_layout =
      layout.delimiter != 0 || layout.decimal != 0 || layout.skip_rows || !layout.encoding.empty();
  if (!had_own_layout || (can_be_read_twice(file) && has_usable_first_row(file, options, encoding))) return options;
  if (options.encoding.empty()) options.encoding = layout.encoding;
  if (options.delimiter == 0) options.delimiter = layout.delimiter;
  if (options.decimal == 0) options.decimal = layout.decimal;
  if (!options.skip_rows) options.skip_rows = layout.skip_rows;
  return options;
}

}  // namespace

void predict(Device& device, const Model& model, PredictOptions options, const Print& print, const Log& log) {
  FieldWriter field(options.is_exact);
  const Answers answers(model.encoding, options, field);
  Predictor predictor(device, model, answers, print);
  RowEncoder encoder(model.encoding, options.reading.date_order);
  options.reading = with_trainings_spellings(options.reading, model.encoding);
  options.reading.expected_name = encoder.first_name();
  tables::TableFiles found = tables::find_tables(options.data, "--data");
  for (const std::string& note : found.notes) log.info(note);
  StringMap warnings;  // One for each column, of the first file in which it has changed.
  for (tables::TableFile& file : found.files) {
    const tables::ReadOptions reading = options_for(file, options.reading, model.encoding);
    // --data may be one partition of the table that was trained on.
    const bool has_names = !reading.no_header && model.encoding.pixels == 0;
    if (has_names) file.partition = tables::partition_of(file.path.parent_path());
    const auto reader = tables::open_table(file, reading);
    encoder.begin_file(*reader);
    if (encoder.needs_date_order() && can_be_read_twice(file))
      encoder.learn_date_order(*tables::open_table(file, reading));
    std::vector<int> kept_places;
    for (const std::string& name : options.keep) kept_places.push_back(reader->require(name, "--keep"));
    // The header waits until the first file's columns are found, so that a wrong file prints nothing but its error.
    if (&file == &found.files.front()) print(header(answers, options, field));
    while (reader->next()) {
      std::string kept;
      for (const int place : kept_places) kept += field(reader->written_text(place)) + ',';
      predictor.add_row(encoder, *reader, std::move(kept));
    }
    predictor.flush();
    log.info(cat("read ", file.path.string(), ": ", reader->summary()));
    for (const auto& [column, change] : encoder.changes())
      warnings.try_emplace(column,
                           cat("in ", file.path.string(), ", the column ", excerpt(column), " has changed: ", change));
  }
  for (const std::string& note : encoder.notes()) log.info(note);
  for (const auto& [column, warning] : warnings) log.warn(warning);
  field.tell_of_guards(log);
}

}  // namespace muster::train
