// References to variables, as Kubernetes expands them in a container's command and variables.
#pragma once

#include "muster/topology.hpp"

namespace muster::kit {

/// If A is 1 and B is not known, "$(A) $(B) $$(A)" becomes "1 $(B) $(A)".
inline std::string expand_variables(std::string_view text, const StringMap& variables) {
  constexpr std::string_view opening = "$(";
  constexpr std::string_view escaped_opening = "$$(";
  constexpr std::size_t longest_name = 256;
  constexpr std::size_t longest_text = 100'000;  // Expansion stops there, because each variable can double the last.
  std::string out;
  while (!text.empty() && out.size() < longest_text) {
    const std::size_t close = text.starts_with(opening) ? text.substr(0, longest_name).find(')') : std::string::npos;
    auto variable = variables.end();
    if (close != std::string::npos) variable = variables.find(text.substr(opening.size(), close - opening.size()));
    if (variable != variables.end()) {
      out += variable->second;
      text.remove_prefix(close + 1);
    } else if (text.starts_with(escaped_opening)) {
      out += opening;
      text.remove_prefix(escaped_opening.size());
    } else {
      out += text.front();
      text.remove_prefix(1);
    }
  }
  out += text;
  return out;
}

}  // namespace muster::kit
