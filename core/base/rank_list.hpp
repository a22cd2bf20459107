#pragma once

#include "muster/text.hpp"

namespace muster {

class RankList {
 public:
  /// All ranks.
  RankList() = default;
  /// From such as "0,4-7", "all" or "none". Throws a usage error that names `source`.
  RankList(std::string_view source, std::string_view text);

  [[nodiscard]] bool has(int rank) const;
  [[nodiscard]] bool has_any_from(int rank) const;

 private:
  std::optional<std::vector<std::pair<std::int64_t, std::int64_t>>> ranges_;
};

}  // namespace muster
