#include "trainer/features/label_fit.hpp"

#include "base/format.hpp"
#include "muster/topology.hpp"

namespace muster::train {

double LabelFit::read(tables::Reader& reader, int column) {
  const double value = column_.read(reader, column) + 0.0;  // -0 is 0.
  if (std::isnan(value)) return value;
  const bool is_text = column_.kind() == ColumnFit::Kind::text;
  if (is_text && task_ == Task::regression)
    throw input_error(reader.where(column), " has ", excerpt(reader.text(column)), "; --task regression needs numbers");
  if ((is_text && value == Dictionary::overflow) ||
      (task_ == Task::classification && classes_.size() > Dictionary::capacity)) {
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
  const auto [lowest, highest] =
      std::ranges::minmax_element(classes_, {}, [](const auto& entry) { return entry.first; });
  const bool counts_up =
      (lowest->first == 0 || lowest->first == 1) && highest->first <= 1.1 * static_cast<double>(classes_.size());
  return classes_.size() <= few || (counts_up && rows_ >= fewest_rows_of_a_class * std::ssize(classes_));
}

// In order, so that they do not depend on the order of the rows.
Strings LabelFit::number_classes() {
  const bool is_text = column_.kind() == ColumnFit::Kind::text;
  std::vector<std::pair<std::string, double>> sorted;
  for (const auto& [value, number] : classes_)
    sorted.emplace_back(is_text ? column_.texts()[static_cast<std::size_t>(value)] : "", value);
  std::ranges::sort(sorted);
  Strings names;
  for (const auto& [text, value] : sorted) {
    classes_[value] = static_cast<float>(names.size());
    const std::string number = value == std::floor(value) ? fixed(value, 0) : Json(value).text();
    names.push_back(is_text ? text : number);
  }
  return names;
}

Column LabelFit::finish(Strings& notes) {
  const bool classifies = task_ == Task::automatic ? looks_like_classes() : task_ == Task::classification;
  const bool inferred = task_ == Task::automatic && column_.kind() != ColumnFit::Kind::text;
  fitted_ = classifies ? Column{.name = name(), .categories = number_classes()} : column_.finish(0);
  notes.push_back(cat(classifies ? "classification of " : "regression of ", excerpt(name()),
                      classifies ? cat(" into ", classes_.size(), " classes") : "",
                      inferred ? ", going by its values; --task overrides that" : ""));
  StringMap by_upper_case;
  for (const std::string& name : fitted_.categories.value_or(Strings{})) {
    if (const auto [twin, is_new] = by_upper_case.emplace(upper(name), name); !is_new) {
      notes.push_back(cat("warning: ", excerpt(twin->second), " and ", excerpt(name), " are two classes"));
      break;
    }
  }
  return fitted_;
}

float LabelFit::final(double value) const {
  return fitted_.categories ? classes_.at(value) : static_cast<float>((value - fitted_.mean) / fitted_.deviation);
}

}  // namespace muster::train
