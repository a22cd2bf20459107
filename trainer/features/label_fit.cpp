#include "trainer/features/label_fit.hpp"

#include "base/format.hpp"
#include "muster/topology.hpp"

namespace muster::train {
namespace {

std::string class_name_of(double number) {
  if (number == std::floor(number)) return fixed(number, 0);
  return Json(number).text();
}

// "yes" and "Yes" are kept apart, but that is more likely a slip in the data than meant.
void warn_of_case_twins(const Strings& classes, Strings& notes) {
  StringMap by_upper_case;
  for (const std::string& name : classes) {
    const auto [twin, is_new] = by_upper_case.emplace(upper(name), name);
    if (is_new) continue;
    notes.push_back(cat("warning: ", excerpt(twin->second), " and ", excerpt(name), " are two classes"));
    return;
  }
}

}  // namespace

double LabelFit::read(tables::Reader& reader, int column) {
  const double value = column_.read(reader, column) + 0.0;  // Adding 0 turns -0 into 0, so that they are one class.
  if (std::isnan(value)) return value;
  const bool is_text = column_.kind() == ColumnFit::Kind::text;
  if (is_text && task_ == Task::regression)
    throw input_error(reader.where(column), " has ", excerpt(reader.text(column)), "; --task regression needs numbers");
  const bool has_no_id = is_text && value == Dictionary::overflow;
  const bool has_too_many_classes = task_ == Task::classification && classes_.size() > Dictionary::capacity;
  if (has_no_id || has_too_many_classes) {
    throw input_error(reader.where(column), " is a class too many, or too long; the limits are ", Dictionary::capacity,
                      " classes and ", Dictionary::longest_text, " bytes");
  }
  ++rows_;
  all_whole_ = all_whole_ && value == std::floor(value);
  if (classes_.size() <= Dictionary::capacity) classes_.try_emplace(value);
  return value;
}

// Whole numbers are classes if there are few, or if they count from 0 or 1 with few holes and come again and again.
bool LabelFit::looks_like_classes() const {
  constexpr std::size_t few = 20;
  constexpr std::int64_t fewest_rows_of_a_class = 5;
  if (column_.kind() == ColumnFit::Kind::text) return true;
  if (!all_whole_ || classes_.size() > Dictionary::capacity) return false;
  if (classes_.size() <= few) return true;
  const auto [lowest, highest] =
      std::ranges::minmax_element(classes_, {}, [](const auto& entry) { return entry.first; });
  const bool starts_low = lowest->first == 0 || lowest->first == 1;
  const bool has_few_holes = highest->first <= 1.1 * static_cast<double>(classes_.size());
  const bool values_recur = rows_ >= fewest_rows_of_a_class * std::ssize(classes_);
  return starts_low && has_few_holes && values_recur;
}

// Classes are numbered in sorted order, so that their numbers do not depend on the order of the rows.
Strings LabelFit::number_classes() {
  const bool is_text = column_.kind() == ColumnFit::Kind::text;
  std::vector<std::pair<std::string, double>> sorted;  // Numbers have no text, and so are sorted by value.
  for (const auto& [value, number] : classes_) {
    const std::string text = is_text ? column_.texts()[static_cast<std::size_t>(value)] : "";
    sorted.emplace_back(text, value);
  }
  std::ranges::sort(sorted);
  Strings names;
  for (const auto& [text, value] : sorted) {
    classes_[value] = static_cast<float>(names.size());
    names.push_back(is_text ? text : class_name_of(value));
  }
  return names;
}

Column LabelFit::finish(Strings& notes) {
  const bool classifies = task_ == Task::classification || (task_ == Task::automatic && looks_like_classes());
  std::string note;
  if (classifies) {
    fitted_ = Column{.name = name(), .categories = number_classes()};
    note = cat("classification of ", excerpt(name()), " into ", classes_.size(), " classes");
  } else {
    fitted_ = column_.finish(/*max_categories=*/0);
    note = cat("regression of ", excerpt(name()));
  }
  const bool was_inferred = task_ == Task::automatic && column_.kind() != ColumnFit::Kind::text;
  if (was_inferred) note += ", going by its values; --task overrides that";
  notes.push_back(note);
  if (fitted_.categories) warn_of_case_twins(*fitted_.categories, notes);
  return fitted_;
}

float LabelFit::final(double value) const {
  if (fitted_.categories) return classes_.at(value);
  return static_cast<float>((value - fitted_.mean) / fitted_.deviation);
}

}  // namespace muster::train
