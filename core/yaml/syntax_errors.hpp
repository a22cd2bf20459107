// A parser stops where the text no longer makes sense, which is often some lines after the mistake.
#pragma once

#include "muster/text.hpp"

namespace muster {

struct SyntaxError {
  std::size_t line = 1;
  std::string cause;
};

/// What libyaml has to say. Lines count from 1.
struct YamlComplaint {
  std::string problem;
  std::size_t line = 1;
  std::string context;  // Such as "while scanning a quoted scalar", or "".
  std::size_t context_line = 1;
};

SyntaxError explain_yaml_error(std::string_view text, const YamlComplaint& complaint);

/// `line` is that of the last value that could be read.
SyntaxError explain_json_error(std::string_view text, const std::string& problem, std::size_t line);

}  // namespace muster
