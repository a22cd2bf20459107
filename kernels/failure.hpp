// The backends lie below core, so they do not share its errors. Only a message crosses the C table anyway.
#pragma once

#include <sstream>
#include <stdexcept>
#include <string>

namespace muster::backend {

std::string text_of(const auto&... parts) {
  std::ostringstream text;
  text.imbue(std::locale::classic());  // An embedding program's locale must not group the digits.
  (text << ... << parts);
  return text.str();
}

std::runtime_error failure(const auto&... parts) { return std::runtime_error(text_of(parts...)); }

}  // namespace muster::backend
