#include "node_lists.hpp"

#include "muster/topology.hpp"

namespace muster::slurm {
namespace {

constexpr std::size_t longest_name = 253;

class HostList {
 public:
  HostList(std::string_view source, std::string_view list) : source_(source), list_(list), rest_(list) {}

  Strings read() {
    Strings hosts;
    while (!rest_.empty()) {
      Strings names = {""};
      while (!rest_.empty() && !is_separator(rest_.front()))
        names = combined(names, rest_.front() == '[' ? read_ranges() : Strings{read_text()});
      if (!names.front().empty()) hosts.insert(hosts.end(), names.begin(), names.end());
      require(hosts.size() <= max_replicas, too_many());
      rest_.remove_prefix(rest_.empty() ? 0 : 1);
    }
    require(!hosts.empty(), "a list such as gpu-[01-04],head");
    return hosts;
  }

 private:
  static bool is_separator(char letter) { return contains(", \t\n", {&letter, 1}); }
  static std::string too_many() { return cat("at most ", max_replicas, " hosts"); }

  void require(bool holds, std::string_view expected) const {
    if (!holds) throw input_error(source_, " is ", excerpt(list_), "; expected ", expected);
  }

  [[nodiscard]] Strings combined(const Strings& fronts, const Strings& backs) const {
    require(fronts.size() * backs.size() <= max_replicas, too_many());
    require(fronts.front().size() + backs.front().size() <= longest_name, "shorter names");
    Strings names;
    for (const std::string& front : fronts) {
      for (const std::string& back : backs) names.push_back(front + back);
    }
    return names;
  }

  std::string read_text() {
    const std::string_view text = rest_.substr(0, rest_.find_first_of("[, \t\n"));
    require(!contains(text, "]"), "a [ before each ]");
    rest_.remove_prefix(text.size());
    return std::string(text);
  }

  // Numbers are padded to the width of their range's lower bound.
  Strings read_ranges() {
    Strings numbers;
    do {
      const std::string_view low = take_digits();
      const std::string_view high = rest_.starts_with('-') ? take_digits() : low;
      const std::int64_t first = parse_integer(low).value_or(0);
      const std::int64_t last = parse_integer(high).value_or(0);
      require(first <= last, "ranges that count up");
      require(last - first + std::ssize(numbers) < max_replicas, too_many());
      for (std::int64_t number = first; number <= last; ++number)
        numbers.push_back(std::string(low.size() - std::min(low.size(), cat(number).size()), '0') + cat(number));
    } while (rest_.starts_with(','));
    require(rest_.starts_with(']'), "a ] after each range");
    rest_.remove_prefix(1);
    return numbers;
  }

  // Those after the mark that rest_ begins with.
  std::string_view take_digits() {
    constexpr std::size_t most_digits = 15;
    rest_.remove_prefix(1);
    const std::string_view digits = rest_.substr(0, rest_.find_first_not_of("0123456789"));
    require(!digits.empty() && digits.size() <= most_digits, "numbers between [ and ], such as [1-4,7]");
    rest_.remove_prefix(digits.size());
    return digits;
  }

  std::string_view source_;
  std::string_view list_;
  std::string_view rest_;
};

}  // namespace

Strings expand_hosts(std::string_view source, std::string_view list) { return HostList(source, list).read(); }

std::vector<int> expand_counts(std::string_view source, std::string_view list) {
  std::vector<int> counts;
  for (const std::string& group : split(list, ",")) {
    const auto open = group.ends_with(')') ? group.find("(x") : std::string::npos;
    const int times =
        open == std::string::npos
            ? 1
            : integer_in(cat("a repeat in ", source), group.substr(open + 2, group.size() - open - 3), 1, max_replicas);
    counts.insert(counts.end(), times, integer_in(cat("a count in ", source), group.substr(0, open), 1, max_replicas));
    if (counts.size() > max_replicas) throw input_error(source, " has more than ", max_replicas, " nodes");
  }
  return counts;
}

}  // namespace muster::slurm
