#include "blame/wording.hpp"

#include <array>
#include <map>
#include <set>

namespace muster {
namespace {

using State = WorkerSnapshot::State;

// Such as "0-4, 6 and 9". A report must fit one screen, whatever the job's size.
std::string ranges_of(const std::set<int>& numbers) {
  constexpr std::size_t most_ranges = 6;
  std::vector<std::pair<int, int>> ranges;
  int left_out = 0;
  for (const int number : numbers) {
    if (!ranges.empty() && ranges.back().second == number - 1) {
      ranges.back().second = number;
    } else if (ranges.size() < most_ranges) {
      ranges.emplace_back(number, number);
    } else {
      ++left_out;
    }
  }
  Strings parts;
  for (const auto& [first, last] : ranges) parts.push_back(first == last ? cat(first) : cat(first, '-', last));
  if (left_out > 0) parts.push_back(cat(left_out, " more"));
  std::string last = parts.back();
  parts.pop_back();
  return parts.empty() ? last : cat(join(parts, ", "), " and ", last);
}

}  // namespace

std::vector<int> ranks_of(const Workers& workers) {
  std::set<int> ranks;
  for (const WorkerSnapshot* worker : workers) {
    if (worker->rank >= 0) ranks.insert(worker->rank);
  }
  return {ranks.begin(), ranks.end()};
}

std::string names_of(const Workers& workers) {
  std::map<std::string, std::set<int>, std::greater<>> by_noun;
  for (const WorkerSnapshot* worker : workers) {
    if (worker->rank >= 0) {
      by_noun["rank"].insert(worker->rank);
    } else {
      by_noun["node"].insert(worker->node);
    }
  }
  Strings names;
  for (const auto& [noun, numbers] : by_noun)
    names.push_back(cat(noun, numbers.size() > 1 ? "s " : " ", ranges_of(numbers)));
  return join(names, ", and ");
}

const char* verb(const Workers& workers, const char* one, const char* several) {
  return workers.size() == 1 ? one : several;
}

const char* state_name(WorkerSnapshot::State state) {
  constexpr std::array names = {"running", "sleeping", "blocked", "stopped",
                                "failing", "finished", "failed",  "unreachable"};
  // It may have come over the network, and is not trusted to be in range.
  return names.at(std::min(static_cast<std::size_t>(state), names.size() - 1));
}

std::string place_of(const WorkerSnapshot& worker) {
  const bool is_ordinary = worker.state == State::running || worker.state == State::sleeping;
  std::string place = state_name(worker.state);
  if (!worker.kernel_wait.empty()) place += " in " + worker.kernel_wait;
  if (worker.stack.empty()) return place;
  const Frame own = location_in(worker.stack);
  const std::string line = "at " + (own.is_known() ? own : worker.stack.front()).text();
  return is_ordinary ? line : cat(place, ' ', line);
}

std::string rough_duration(Duration duration) {
  if (duration < 2min) return cat(duration / 1s, 's');
  if (duration < 2h) return cat(duration / 1min, 'm');
  return cat(duration / 1h, 'h');
}

std::vector<StackGroup> fold_stacks(const std::vector<WorkerSnapshot>& workers) {
  std::map<std::pair<std::string, Stack>, Workers> by_place;
  for (const WorkerSnapshot& worker : workers) by_place[{place_of(worker), worker.stack}].push_back(&worker);
  std::vector<StackGroup> groups;
  for (const auto& [place, there] : by_place)
    groups.push_back({ranks_of(there), names_of(there), place.first, place.second});
  std::ranges::stable_sort(groups, {},
                           [](const StackGroup& group) { return std::pair(-std::ssize(group.ranks), group.ranks); });
  return groups;
}

}  // namespace muster
