#include "rehearsal/fault_schedule.hpp"

namespace muster {

void FaultSchedule::add(const Fault& fault) {
  if (fault.pattern) {
    awaiting_line_.push_back(fault);
  } else {
    timed_.emplace(fault.at, Due{fault});
  }
}

void FaultSchedule::saw_output(std::string_view lines, Time now) {
  std::erase_if(awaiting_line_, [&](const Fault& fault) {
    const bool has_come = fault.pattern->matches_any(lines);
    if (has_come) timed_.emplace(now - began_.value_or(now), Due{fault});
    return has_come;
  });
}

void FaultSchedule::undo_later(const Fault& fault, Time now) {
  if (fault.back) timed_.emplace(now - began_.value_or(now) + *fault.back, Due{fault, /*is_undoing=*/true});
}

std::optional<FaultSchedule::Due> FaultSchedule::take_due(Time now) {
  if (now < next_deadline()) return std::nullopt;
  return timed_.extract(timed_.begin()).mapped();
}

Time FaultSchedule::next_deadline() const {
  if (!began_ || timed_.empty()) return Time::max();
  return *began_ + timed_.begin()->first;
}

}  // namespace muster
