#pragma once

#include <map>
#include <set>

#include "report/metrics.hpp"

namespace muster {

/// Gives each metric a name that MLflow takes, and that no other metric has.
class MlflowNames {
 public:
  explicit MlflowNames(Warn warn) : warn_(std::move(warn)) {}

  /// Names those that are new. One that is valid as it stands has the first claim to its name.
  void add(std::span<const Metric> metrics);
  [[nodiscard]] const std::string& of(const std::string& name) const { return names_.at(name); }

 private:
  Warn warn_;
  std::map<std::string, std::string> names_;
  std::set<std::string> taken_;
};

}  // namespace muster
