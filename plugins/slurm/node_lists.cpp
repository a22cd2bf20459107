#include "node_lists.hpp"

#include "muster/topology.hpp"

namespace muster::slurm {
namespace {

constexpr std::size_t longest_name = 253;

constexpr std::string_view separators = ", \t\n";

// A host list is a series of patterns, separated by commas or blanks. A pattern is a series of segments, each either
// plain text or a bracket of numbers and ranges. Its names are all the ways to pick one value for each segment, and
// they are built from left to right:
//
//   SLURM_STEP_NODELIST=rack[1-2]-gpu[08,10].invalid,head.invalid
//
//   rack      rack
//   [1-2]     rack1 rack2
//   -gpu      rack1-gpu rack2-gpu
//   [08,10]   rack1-gpu08 rack1-gpu10 rack2-gpu08 rack2-gpu10
//   .invalid  rack1-gpu08.invalid rack1-gpu10.invalid rack2-gpu08.invalid rack2-gpu10.invalid
//
// A short list can stand for billions of names, so sizes are checked before anything is built.
class HostListParser {
 public:
  HostListParser(std::string_view source, std::string_view list) : source_(source), list_(list), rest_(list) {}

  Strings read() {
    Strings hosts;
    while (!rest_.empty()) {
      if (at_separator()) {
        rest_.remove_prefix(1);
        continue;
      }
      const Strings names = read_pattern();
      hosts.insert(hosts.end(), names.begin(), names.end());
      require(hosts.size() <= max_replicas, too_many());
    }
    require(!hosts.empty(), "a list such as gpu-[01-04],head");
    return hosts;
  }

 private:
  static std::string too_many() { return cat("at most ", max_replicas, " hosts"); }

  static std::string zero_padded(std::int64_t number, std::size_t width) {
    std::string digits = cat(number);
    if (digits.size() < width) digits.insert(0, width - digits.size(), '0');
    return digits;
  }

  [[nodiscard]] bool at_separator() const { return contains(separators, rest_.substr(0, 1)); }

  void require(bool holds, std::string_view expected) const {
    if (!holds) throw input_error(source_, " is ", excerpt(list_), "; expected ", expected);
  }

  Strings read_pattern() {
    Strings names = {""};
    while (!rest_.empty() && !at_separator()) {
      const Strings values = read_segment();
      names = combined(names, values);
    }
    return names;
  }

  Strings read_segment() {
    if (rest_.starts_with('[')) return read_bracket();
    return {read_text()};
  }

  [[nodiscard]] Strings combined(const Strings& prefixes, const Strings& suffixes) const {
    require(prefixes.size() * suffixes.size() <= max_replicas, too_many());
    require(prefixes.front().size() + suffixes.front().size() <= longest_name, "shorter names");
    Strings names;
    for (const std::string& prefix : prefixes) {
      for (const std::string& suffix : suffixes) names.push_back(prefix + suffix);
    }
    return names;
  }

  std::string read_text() {
    const std::string_view text = rest_.substr(0, rest_.find_first_of(cat('[', separators)));
    require(!contains(text, "]"), "a [ before each ]");
    rest_.remove_prefix(text.size());
    return std::string(text);
  }

  Strings read_bracket() {
    Strings numbers;
    rest_.remove_prefix(1);
    read_range(numbers);
    while (rest_.starts_with(',')) {
      rest_.remove_prefix(1);
      read_range(numbers);
    }
    require(rest_.starts_with(']'), "a ] after each range");
    rest_.remove_prefix(1);
    return numbers;
  }

  // Reads `7` or `08-10`. The numbers are padded to the width of the lower bound.
  void read_range(Strings& numbers) {
    const std::string_view low = read_digits();
    std::string_view high = low;
    if (rest_.starts_with('-')) {
      rest_.remove_prefix(1);
      high = read_digits();
    }
    const std::int64_t first = parse_integer(low).value_or(0);
    const std::int64_t last = parse_integer(high).value_or(0);
    require(first <= last, "ranges that count up");
    require(last - first + std::ssize(numbers) < max_replicas, too_many());
    for (std::int64_t number = first; number <= last; ++number) numbers.push_back(zero_padded(number, low.size()));
  }

  std::string_view read_digits() {
    constexpr std::size_t most_digits = 15;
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

Strings expand_hosts(std::string_view source, std::string_view list) { return HostListParser(source, list).read(); }

std::vector<int> expand_counts(std::string_view source, std::string_view list) {
  constexpr std::string_view repeat_mark = "(x";
  std::vector<int> counts;
  for (const std::string& group : split(list, ",")) {
    std::string_view count_text = group;
    int repeats = 1;
    if (group.ends_with(')') && contains(group, repeat_mark)) {
      const auto mark = group.find(repeat_mark);
      std::string_view repeat_text = count_text.substr(mark + repeat_mark.size());
      repeat_text.remove_suffix(1);
      repeats = integer_in(cat("a repeat in ", source), repeat_text, 1, max_replicas);
      count_text = count_text.substr(0, mark);
    }
    const int count = integer_in(cat("a count in ", source), count_text, 1, max_replicas);
    counts.insert(counts.end(), repeats, count);
    if (counts.size() > max_replicas) throw input_error(source, " has more than ", max_replicas, " nodes");
  }
  return counts;
}

}  // namespace muster::slurm
