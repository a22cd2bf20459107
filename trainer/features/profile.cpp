#include "trainer/features/profile.hpp"

#include "base/format.hpp"

namespace muster::train {

Profile Profile::spanning(double lowest, double highest) {
  Profile profile;
  profile.cells_ = 1;
  profile.lowest_ = lowest;
  profile.highest_ = highest;
  return profile;
}

double Profile::mean_magnitude() const {
  return static_cast<double>(sum_of_magnitudes_) / static_cast<double>(magnitudes_);
}

double Profile::deviation_of_magnitude() const {
  const double mean_square = static_cast<double>(sum_of_squares_) / static_cast<double>(magnitudes_);
  return std::sqrt(std::max(0.0, mean_square - mean_magnitude() * mean_magnitude()));
}

Profile Profile::of_gaps_only() const {
  Profile profile = spanning(0, 0);
  profile.cells_ = cells_;
  profile.gaps_ = gaps_;
  return profile;
}

Json Profile::to_json() const {
  return Json::object({{"cells", cells_},
                       {"gaps", gaps_},
                       {"lowest", lowest_},
                       {"highest", highest_},
                       {"magnitudes", magnitudes_},
                       {"sum_of_magnitudes", sum_of_magnitudes_},
                       {"sum_of_squares", sum_of_squares_}});
}

Profile Profile::from_json(const Json& json) {
  const auto integer = [&](const char* key) { return parse_integer(json[key].text()).value_or(0); };
  Profile profile;
  profile.cells_ = std::max<std::int64_t>(0, integer("cells"));
  profile.gaps_ = std::clamp<std::int64_t>(integer("gaps"), 0, profile.cells_);
  profile.lowest_ = parse_number(json["lowest"].text()).value_or(HUGE_VAL);
  profile.highest_ = parse_number(json["highest"].text()).value_or(-HUGE_VAL);
  profile.magnitudes_ = integer("magnitudes");
  profile.sum_of_magnitudes_ = integer("sum_of_magnitudes");
  profile.sum_of_squares_ = integer("sum_of_squares");
  return profile;
}

void DriftWatch::add(double value, std::string_view cell) {
  seen_.add(value);
  if (std::isnan(value)) return;
  if (cell.ends_with('%')) ++percentages_;
  const double distance = std::max(training_.lowest() - value, value - training_.highest());
  if (distance > 0) ++outside_;
  if (distance > farthest_ || example_.empty()) example_ = cell;
  farthest_ = std::max(farthest_, distance);
}

bool DriftWatch::has_lost_its_values() const {
  constexpr double least_chance = 1e-4;
  const double usual = training_.share_of_gaps();
  const double chance_of_those_gaps = std::pow(usual, static_cast<double>(seen_.gaps()));
  return chance_of_those_gaps < least_chance && (seen_.values() == 0 || seen_.share_of_gaps() > usual + 0.5);
}

bool DriftWatch::has_left_its_range() const {
  constexpr std::int64_t many = 10;
  constexpr double widths_of_the_range = 10;
  if (farthest_ > widths_of_the_range * (training_.highest() - training_.lowest())) return true;
  return 2 * outside_ > seen_.values() || (outside_ >= many && 5 * outside_ > seen_.values());
}

// A few numbers may all be small by chance, unless percent signs show what has become of them.
bool DriftWatch::has_another_scale() const {
  constexpr double least_doublings = 2.5;
  constexpr double standard_errors = 5;
  if (seen_.magnitudes() == 0 || training_.magnitudes() <= 0) return false;
  const double doublings = std::abs(seen_.mean_magnitude() - training_.mean_magnitude());
  const double standard_error = training_.deviation_of_magnitude() / std::sqrt(seen_.magnitudes());
  const bool has_become_percentages = 2 * percentages_ > seen_.values() && training_.mean_magnitude() > 0;
  return doublings > least_doublings && (has_become_percentages || doublings > standard_errors * standard_error);
}

std::string DriftWatch::warning() const {
  if (seen_.cells() == 0 || training_.values() == 0) return "";
  if (has_lost_its_values()) {
    return cat(seen_.gaps(), " of ", count_of(seen_.cells(), "cell"), " are gaps, against ",
               significant(100 * training_.share_of_gaps(), 2), "% in training");
  }
  if (has_left_its_range()) {
    return cat(outside_, " of ", count_of(seen_.values(), "number"), " lie outside training's range of ",
               significant(training_.lowest(), 6), " to ", significant(training_.highest(), 6), ", such as ",
               excerpt(example_));
  }
  if (!has_another_scale()) return "";
  return cat("its numbers, such as ", excerpt(example_), ", are typically ",
             significant(std::exp2(seen_.mean_magnitude() - training_.mean_magnitude()), 1), " times training's");
}

}  // namespace muster::train
