#pragma once

#include "backend.hpp"
#include "muster/json.hpp"
#include "trainer/features/date_parts.hpp"
#include "trainer/features/profile.hpp"

namespace muster::train {

/// The kinds of model differ in how they see a table.
enum class ModelKind : std::uint8_t { mlp, tabular };

/// How a column's cells become floats. A category becomes its code. For an mlp a number is standardised, and for a
/// tabular model it becomes its position among the knots.
struct Column {
  std::string name;
  double mean = 0;  // also what a gap is filled with
  double deviation = 1;
  std::optional<Strings> categories;  // a gap is ""; one more input stands for all that are not listed
  std::vector<double> knots;
  std::optional<DatePart> date_part;  // The number is that part of the column's dates.
  tables::DateOrder date_order = tables::DateOrder::unknown;
  Profile profile;  // It has no cells in a model of an earlier release.
};

/// How the training's files were laid out, as far as the user had to say so.
struct Layout {
  std::string encoding;
  char delimiter = 0;
  char decimal = 0;
  std::optional<int> skip_rows;
  int width_without_header = 0;  // The number of their columns, if those had no names.
};

/// All that turns a row into the network's inputs, and its outputs into an answer. It is stored in the model.
struct Encoding {
  ModelKind model = ModelKind::mlp;
  std::vector<Column> columns;  // empty for IDX images
  int pixels = 0;               // the width of an IDX row, or 0 for a table
  float scale = 1;              // what each pixel is multiplied by
  Column label;                 // Its categories are the classes. There is no extra one for other values.
  Strings missing;              // the user's own spellings of a gap
  bool points_mark_thousands = false;
  Layout layout;

  [[nodiscard]] bool is_regression() const { return !label.categories; }
  /// A row is kept as one value for each column, and then its label.
  [[nodiscard]] int stored_width() const { return pixels + static_cast<int>(columns.size()) + 1; }
  /// Says for each of an mlp's inputs how it is made from such a row. Empty if the inputs are just the row's values.
  [[nodiscard]] std::vector<backend::Feature> features() const;
  [[nodiscard]] int inputs() const;
  [[nodiscard]] int outputs() const { return is_regression() ? 1 : static_cast<int>(label.categories->size()); }

  [[nodiscard]] Json to_json() const;
  /// The label's mean and deviation are not stored: a model's last layer includes them.
  static Encoding from_json(const Json& json, ModelKind model);
};

}  // namespace muster::train
