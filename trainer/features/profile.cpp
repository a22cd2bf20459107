#include "trainer/features/profile.hpp"

#include "base/format.hpp"

namespace muster::train {

Json Profile::to_json() const {
  return Json::object(
      {{"cells", cells_}, {"gaps", gaps_}, {"lowest", lowest_}, {"highest", highest_}, {"mean_size", mean_size()}});
}

Profile Profile::from_json(const Json& json) {
  Profile profile;
  profile.cells_ = std::max<std::int64_t>(0, parse_integer(json["cells"].text()).value_or(0));
  profile.gaps_ = std::clamp<std::int64_t>(parse_integer(json["gaps"].text()).value_or(0), 0, profile.cells_);
  profile.lowest_ = parse_number(json["lowest"].text()).value_or(HUGE_VAL);
  profile.highest_ = parse_number(json["highest"].text()).value_or(-HUGE_VAL);
  profile.sum_of_sizes_ = parse_number(json["mean_size"].text()).value_or(0) * static_cast<double>(profile.values());
  return profile;
}

void DriftWatch::add(double value, std::string_view cell) {
  seen_.add(value);
  if (std::isnan(value)) return;
  const double distance = std::max(training_.lowest() - value, value - training_.highest());
  if (distance > 0) ++outside_;
  if (distance > farthest_ || example_.empty()) example_ = cell;
  farthest_ = std::max(farthest_, distance);
}

std::string DriftWatch::warning() const {
  constexpr std::int64_t enough_cells = 10;  // to show what is usual among them
  constexpr double other_scale = 10;
  if (seen_.cells() == 0 || training_.values() == 0) return "";

  const bool gaps_can_tell = seen_.cells() >= enough_cells || training_.gaps() == 0;
  const bool has_lost_its_values = seen_.values() == 0 || seen_.share_of_gaps() > training_.share_of_gaps() + 0.5;
  if (gaps_can_tell && has_lost_its_values) {
    return cat(seen_.gaps(), " of ", count_of(seen_.cells(), "cell"), " are gaps, against ",
               significant(100 * training_.share_of_gaps(), 2), "% in training");
  }
  const std::string range = cat(significant(training_.lowest(), 6), " to ", significant(training_.highest(), 6));
  const bool is_any_far_out = farthest_ > other_scale * (training_.highest() - training_.lowest());
  if (2 * outside_ > seen_.values() || is_any_far_out) {
    return cat(outside_, " of ", count_of(seen_.values(), "number"), " lie outside training's range of ", range,
               ", such as ", excerpt(example_));
  }
  const double largest = std::max(std::abs(seen_.lowest()), std::abs(seen_.highest()));
  if (seen_.values() >= enough_cells && largest > 0 && other_scale * largest < training_.mean_size())
    return cat("its numbers, such as ", excerpt(example_), ", are all far smaller than training's of ", range);
  return "";
}

}  // namespace muster::train
