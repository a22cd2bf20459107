#include "trainer/features/label_fit.hpp"

#include "base/format.hpp"
#include "muster/topology.hpp"

namespace muster::train {
namespace {

std::string class_name_of(double number) {
  if (number == std::floor(number)) return fixed(number, 0);
  return Json(number).text();
}

// Such as 007, or an id with more digits than a double keeps.
bool is_code(std::string_view cell) {
  constexpr std::size_t most_exact_digits = 15;
  if (cell.find_first_not_of("0123456789") != std::string_view::npos) return false;
  return cell.size() > most_exact_digits || (cell.size() > 1 && cell.front() == '0');
}

// "yes" and "Yes" are kept apart, but that is more likely a slip in the data than meant.
void warn_of_case_namesakes(const Strings& classes, Strings& notes) {
  StringMap by_upper_case;
  for (const std::string& name : classes) {
    const auto [namesake, is_new] = by_upper_case.emplace(upper(name), name);
    if (is_new) continue;
    notes.push_back(cat("warning: ", excerpt(namesake->second), " and ", excerpt(name), " are two classes"));
    return;
  }
}

}  // namespace

double LabelFit::read(tables::Reader& reader, int column) {
  const double value = column_.read(reader, column) + 0.0;  // Adding 0 turns -0 into 0, so that they are one class.
  if (std::isnan(value)) return value;
  if (is_text() && task_ == Task::regression)
    throw input_error(reader.where(column), " has ", excerpt(reader.text(column)), "; --task regression needs numbers");
  const bool has_no_id = is_text() && value == Dictionary::overflow;
  if (classes_.size() <= Dictionary::capacity) {
    Class& known = classes_[value];
    if (!is_text()) note_spelling(reader.text(column), value, known);
  }
  const bool has_too_many_classes = task_ == Task::classification && classes_.size() > Dictionary::capacity;
  if (has_no_id || has_too_many_classes) {
    throw input_error(reader.where(column), " is a class too many, or too long; the limits are ", Dictionary::capacity,
                      " classes and ", Dictionary::longest_text, " bytes");
  }
  ++rows_;
  all_whole_ = all_whole_ && value == std::floor(value);
  return value;
}

// 7 and 7.0 are surely one class, but 1.1 and 1.10 may be two.
void LabelFit::note_spelling(std::string_view cell, double value, Class& known) {
  if (cell == known.spelling) return;
  if (is_code(cell)) has_code_ = true;
  if (known.spelling.empty()) {
    known.spelling = cell;
  } else if (merger_.empty() && value != std::floor(value)) {
    merger_ = cat("warning: ", excerpt(known.spelling), " and ", excerpt(cell), " are one class; --categorical ",
                  excerpt(name()), " keeps them apart");
  }
}

void LabelFit::learn(double value) {
  column_.learn(value);
  const auto known = classes_.find(value);
  if (known != classes_.end()) ++known->second.training_rows;
}

double LabelFit::share_outside_commonest_class() const {
  if (!classifies() || classes_.size() < 2) return 1;
  std::int64_t all = 0;
  std::int64_t most = 0;
  for (const auto& [value, known] : classes_) {
    all += known.training_rows;
    most = std::max(most, known.training_rows);
  }
  return static_cast<double>(std::max<std::int64_t>(all - most, 1)) / static_cast<double>(all);
}

bool LabelFit::classifies() const {
  return task_ == Task::classification || (task_ == Task::automatic && looks_like_classes());
}

void LabelFit::warn_of_untrained_classes(Strings& notes) const {
  Strings names;
  for (const auto& [value, known] : classes_) {
    if (known.training_rows == 0)
      names.push_back(excerpt(fitted_.categories->at(static_cast<std::size_t>(known.number))));
  }
  std::ranges::sort(names);
  if (!names.empty())
    notes.push_back("warning: these classes occur only in the held-out rows, and cannot be learnt: " + listed(names));
}

// Whole numbers are classes if there are few, or if they count from 0 or 1 with few holes and come again and again.
bool LabelFit::looks_like_classes() const {
  constexpr std::size_t few = 20;
  constexpr std::int64_t fewest_rows_of_a_class = 5;
  if (column_.is_text()) return true;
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
  std::vector<std::pair<std::string, double>> sorted;  // Numbers have no text, and so are sorted by value.
  for (const auto& [value, known] : classes_) {
    const std::string text = is_text() ? column_.texts()[static_cast<std::size_t>(value)] : "";
    sorted.emplace_back(text, value);
  }
  std::ranges::sort(sorted);
  Strings names;
  for (const auto& [text, value] : sorted) {
    classes_[value].number = static_cast<float>(names.size());
    names.push_back(is_text() ? text : class_name_of(value));
  }
  return names;
}

Column LabelFit::finish(Strings& notes) {
  std::string note;
  if (classifies()) {
    fitted_ = Column{.name = name(), .categories = number_classes()};
    note = cat("classification of ", excerpt(name()), " into ", classes_.size(), " classes");
  } else {
    fitted_ = column_.finish();
    note = cat("regression of ", excerpt(name()));
  }
  const bool was_inferred = task_ == Task::automatic && !is_text();
  if (was_inferred) note += ", going by its values; --task overrides that";
  notes.push_back(note);
  if (!fitted_.categories) return fitted_;
  warn_of_case_namesakes(*fitted_.categories, notes);
  warn_of_untrained_classes(notes);
  if (!merger_.empty()) notes.push_back(merger_);
  return fitted_;
}

float LabelFit::final(double value) const {
  if (fitted_.categories) return classes_.at(value).number;
  return static_cast<float>((value - fitted_.mean) / fitted_.deviation);
}

}  // namespace muster::train
