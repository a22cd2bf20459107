// Whoever starts a replica, as the emulator and the Job handle do, can follow it through a local file. The replica
// appends the journal's lines to that file if it is the leader, and in any case a last line with its own outcome.
#pragma once

#include <fcntl.h>

#include "base/fd.hpp"
#include "base/files.hpp"
#include "muster/json.hpp"

namespace muster {

/// Names the file, or several, one to a line. The workers do not inherit it.
constexpr const char* event_file_variable = "MUSTER_EVENT_FILE";
/// The `event` of the last line, whose `failure` is null or as in a failure file.
constexpr const char* outcome_event = "outcome";

/// `files` is the variable's value. A job is not failed for the sake of who follows it, so this reports no error.
void add_to_event_file(const std::string& files, const std::string& line);

class EventFileReader {
 public:
  /// The file must exist.
  explicit EventFileReader(const fs::path& path) : file_(::open(path.c_str(), O_RDWR | O_CLOEXEC)) {}

  /// The lines that have been finished since the last call. What has been read takes no more room in the file.
  std::vector<Json> read();

 private:
  Fd file_;
  std::string unfinished_;
};

}  // namespace muster
