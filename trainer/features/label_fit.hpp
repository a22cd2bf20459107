#pragma once

#include <boost/unordered/unordered_flat_map.hpp>

#include "trainer/features/column_fit.hpp"
#include "trainer/features/dataset.hpp"

namespace muster::train {

/// Learns whether the label is a class or a quantity, and its classes or its scale.
class LabelFit {
 public:
  LabelFit(ColumnFit column, Task task) : column_(std::move(column)), task_(task) {}

  [[nodiscard]] const std::string& name() const { return column_.name(); }
  [[nodiscard]] bool is_text() const { return column_.is_text(); }
  void match_by_meaning() { column_.match_by_meaning(/*joins_gaps=*/false); }
  [[nodiscard]] bool may_have_quantities() const { return column_.may_have_quantities(); }
  /// Returns the label's number or its text's id, or NaN if the row has no label.
  double read(tables::Reader& reader, int column);
  /// Held-out rows must not be passed here.
  void learn(double value);
  /// Whether it holds classes such as 007, which reading them as numbers has changed.
  [[nodiscard]] bool should_be_text() const { return has_code_ && classifies(); }
  /// Of the training's rows. It is 1 for a quantity.
  [[nodiscard]] double share_outside_commonest_class() const;

  /// Adds to `notes` what it decided, and why.
  Column finish(Strings& notes);
  /// Turns a value from read() into a class's number or a standardised quantity. Call finish() first.
  [[nodiscard]] float final(double value) const;

 private:
  struct Class {
    std::string spelling;  // the first, of a number
    std::int64_t training_rows = 0;
    float number = 0;
  };

  void note_spelling(std::string_view cell, double value, Class& known);
  [[nodiscard]] bool classifies() const;
  [[nodiscard]] bool looks_like_classes() const;
  void warn_of_untrained_classes(Strings& notes) const;
  Strings number_classes();

  ColumnFit column_;
  Task task_;
  std::int64_t rows_ = 0;
  bool all_whole_ = true;
  // Each distinct value, until there are too many to be classes. number_classes() fills in their numbers.
  boost::unordered_flat_map<double, Class> classes_;
  bool has_code_ = false;
  std::string merger_;  // the warning for the first two spellings that became one class
  Column fitted_;
};

}  // namespace muster::train
