// Finds the errors in the end of a worker's output, or of a launcher's, in which its ranks' lines are mixed.
#pragma once

#include "diagnose/known_errors.hpp"

namespace muster {

struct ScannedError {
  enum class Form : std::uint8_t {
    traceback,
    crash,    // Python's dump at a fatal signal.
    message,  // A line that calls itself an error.
    hint,     // A line that only has a known error's words.
  };

  Form form = Form::message;
  int rank = -1;          // From "[rank3]:" before its lines.
  std::size_t first = 0;  // The line that states it.
  std::size_t last = 0;   // The last line that belongs to it.
  std::string text;       // Those lines.
  Stack stack;
  int lines_after = 0;  // Of ordinary output from the same rank, which shows that the program went on.
};

struct ErrorScan {
  Strings lines;  // Without empty ones, backtraces of compiled code, stock advice, and a launcher's summary.
  std::vector<ScannedError> errors;
};

ErrorScan scan_for_errors(const Strings& output, const ErrorSigns& signs);

}  // namespace muster
