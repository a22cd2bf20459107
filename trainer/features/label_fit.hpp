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
  [[nodiscard]] ColumnFit::Kind kind() const { return column_.kind(); }
  /// Returns the label's number or its text's id, or NaN if the row has no label.
  double read(tables::Reader& reader, int column);
  void learn(double value) { column_.learn(value); }

  /// Adds to `notes` what it decided, and why.
  Column finish(Strings& notes);
  /// Turns a value from read() into a class's number or a standardised quantity. Call finish() first.
  [[nodiscard]] float final(double value) const;

 private:
  [[nodiscard]] bool looks_like_classes() const;
  Strings number_classes();

  ColumnFit column_;
  Task task_;
  std::int64_t rows_ = 0;
  bool all_whole_ = true;
  // Each distinct value, until there are too many to be classes. number_classes() fills in their numbers.
  boost::unordered_flat_map<double, float> classes_;
  Column fitted_;
};

}  // namespace muster::train
