// The conformance check of a plugin.
#pragma once

#include <functional>

#include "base/time.hpp"
#include "platform/platforms.hpp"

namespace muster {

struct CheckResult {
  std::string name;
  bool passed = true;
  std::string detail;
};

/// Each check loads the library in a process of its own, so a crash or a hang is a result like any other.
/// `others` provide the foreign environments.
void verify_plugin(const fs::path& library, const Platforms& others, Duration timeout,
                   const std::function<void(const CheckResult&)>& report);

}  // namespace muster
