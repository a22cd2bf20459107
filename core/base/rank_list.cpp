#include "base/rank_list.hpp"

#include "muster/error.hpp"

namespace muster {

RankList::RankList(std::string_view source, std::string_view text) {
  const std::string word = upper(std::string(trim(text)));
  if (word == "ALL") return;
  ranges_.emplace();
  if (word == "NONE") return;
  const auto refusal = [&] {
    return usage_error(source, " is ", excerpt(text), "; expected ranks such as 0,4-7, or all, or none");
  };
  for (const std::string& range : split(text, ",;")) {
    const std::size_t dash = range.find('-');
    const auto first = parse_integer(range.substr(0, dash));
    const auto last = dash == std::string::npos ? first : parse_integer(range.substr(dash + 1));
    if (!first || !last || *last < *first) throw refusal();
    ranges_->emplace_back(*first, *last);
  }
  if (ranges_->empty()) throw refusal();
}

bool RankList::has(int rank) const {
  return !ranges_ || std::ranges::any_of(
                         *ranges_, [rank](const auto& range) { return range.first <= rank && rank <= range.second; });
}

bool RankList::has_any_from(int rank) const {
  return !ranges_ || std::ranges::any_of(*ranges_, [rank](const auto& range) { return rank <= range.second; });
}

}  // namespace muster
