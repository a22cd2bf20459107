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
  bool is_logged = false;         // It is a logger's line, or follows one.
  bool has_direct_cause = false;  // It was raised from the error before it.
  int lines_after = 0;            // Of ordinary output from the same rank, which shows that the program went on.
};

struct ErrorScan {
  Strings lines;           // Without empty ones, backtraces of compiled code, stock advice, and a launcher's summary.
  std::vector<int> ranks;  // Of each line, or -1.
  std::vector<ScannedError> errors;  // Without those of a launcher's earlier runs.
  bool ends_with_launcher = false;   // No other Python has failed since a launcher last did.
};

/// Removes such as "[default0]:[rank3]: ", and returns that rank, or -1.
int take_rank_prefixes(std::string_view& line);

ErrorScan scan_for_errors(const Strings& output, const ErrorSigns& signs);

}  // namespace muster
