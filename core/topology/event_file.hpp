// Whoever starts a replica, as the emulator and the Job handle do, can follow it through a local file. The replica
// appends the journal's lines to that file if it is the leader, and in any case a last line with its own outcome.
#pragma once

#include <fstream>

#include "base/files.hpp"
#include "base/parse_json.hpp"

namespace muster {

/// Names the file, or several, one to a line. The workers do not inherit it.
constexpr const char* event_file_variable = "MUSTER_EVENT_FILE";
/// The `event` of the last line, whose `failure` is null or as in a failure file.
constexpr const char* outcome_event = "outcome";

class EventFileReader {
 public:
  /// The file must exist.
  explicit EventFileReader(const fs::path& path) : file_(path) {}

  /// The lines that have been finished since the last call.
  std::vector<Json> read() {
    constexpr std::size_t longest_line = std::size_t{256} << 20U;  // A hang's report has every rank's stack.
    std::vector<Json> events;
    file_.clear();
    for (std::string piece; std::getline(file_, piece);) {
      line_ += piece;
      if (!file_.eof()) events.push_back(parse_json(std::exchange(line_, ""), longest_line));
    }
    return events;
  }

 private:
  std::ifstream file_;
  std::string line_;
};

}  // namespace muster
