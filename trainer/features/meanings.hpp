#pragma once

#include <map>
#include <optional>

#include "muster/text.hpp"

namespace muster::train {

/// Finds a category by what is left of it when another program has saved the file: 7 comes back as 7.0, True as TRUE,
/// and 2024-03-25 as 3/25/2024.
class Meanings {
 public:
  Meanings() = default;
  explicit Meanings(const Strings& categories);

  /// The number of the category that means the same, if exactly one does.
  [[nodiscard]] std::optional<int> find(const std::string& cell) const;

 private:
  std::map<std::string, std::optional<int>> numbers_;
};

}  // namespace muster::train
