#pragma once

#include <map>

#include "muster/topology.hpp"
#include "trainer/features/encoding.hpp"
#include "trainer/features/meanings.hpp"

namespace muster::train {

/// Turns new rows into a model's stored values, as training did with its own.
class RowEncoder {
 public:
  /// A `date_order` that is known takes the place of the model's.
  RowEncoder(const Encoding& encoding, tables::DateOrder date_order);

  [[nodiscard]] const std::string& first_name() const { return columns_.front().name; }
  /// Finds the model's columns in another file.
  void begin_file(const tables::Reader& reader);
  [[nodiscard]] bool needs_date_order() const;
  /// Reads ahead in another reader of that file, for a date such as 25/12/2024 that shows the file's own order.
  void learn_date_order(tables::Reader& reader);
  /// Appends the reader's current row, with a label of 0. Throws an input error.
  void encode(tables::Reader& reader, std::vector<float>& values);
  /// Says which cells so far were not among the model's categories as they stood.
  [[nodiscard]] Strings notes() const;
  /// By name, the columns of the current file that no longer look as they did in training, and how.
  [[nodiscard]] StringMap changes() const;

 private:
  struct CellCount {
    std::int64_t cells = 0;
    std::string first;

    void add(const std::string& cell);
  };
  struct Categories {
    std::map<std::string, float> codes;
    std::optional<float> code_of_gaps;  // That of "", or else of a word such as NA.
    Meanings meanings;
    CellCount respelt;
    CellCount unknown;
  };

  float encode_quantity(tables::Reader& reader, std::size_t at);
  static float encode_category(std::string_view cell, Categories& categories);
  [[nodiscard]] bool has_other_date_order(std::size_t at) const;
  void place_by_position(const tables::Reader& reader);

  std::vector<Column> columns_;
  tables::DateOrder told_order_;
  std::vector<tables::DateOrder> file_orders_;  // by column; where they are unknown, the model's hold
  std::vector<Categories> categories_;          // by column
  std::vector<int> places_;                     // of the columns, in the current file
  std::vector<Profile> profiles_;               // by column
  std::vector<DriftWatch> drifts_;              // by column, in the current file
  std::string label_;
  int width_without_header_;
};

}  // namespace muster::train
