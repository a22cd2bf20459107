#pragma once

#include "backend.hpp"
#include "muster/json.hpp"

namespace muster::train {

/// How a column becomes inputs: a number is standardised, and a category is one of several inputs.
struct Column {
  std::string name;
  double mean = 0;  // also what a gap is filled with
  double deviation = 1;
  std::optional<Strings> categories;  // a gap is ""; one more input stands for all that are not listed
};

/// All that turns a row into the network's inputs, and its outputs into an answer. It is stored in the model.
struct Encoding {
  std::vector<Column> columns;  // empty for IDX images
  int pixels = 0;               // the width of an IDX row, or 0 for a table
  float scale = 1;              // what each pixel is multiplied by
  Column label;                 // Its categories are the classes. There is no extra one for other values.
  Strings missing;              // the user's own spellings of a gap

  [[nodiscard]] bool is_regression() const { return !label.categories; }
  /// A row is kept as one value for each column, and then its label.
  [[nodiscard]] int stored_width() const { return pixels + static_cast<int>(columns.size()) + 1; }
  /// Says for each input how it is made from such a row. Empty if the inputs are just the row's values.
  [[nodiscard]] std::vector<backend::Feature> features() const;
  [[nodiscard]] int inputs() const;
  [[nodiscard]] int outputs() const { return is_regression() ? 1 : static_cast<int>(label.categories->size()); }

  [[nodiscard]] Json to_json() const;
  /// The label's mean and deviation are not stored: a model's last layer includes them.
  static Encoding from_json(const Json& json);
};

}  // namespace muster::train
