#pragma once

#include <sys/types.h>

#include "base/files.hpp"
#include "muster/error.hpp"

namespace muster {

struct NoJob : Error {
  explicit NoJob(const std::string& message) : Error(exit_status::unavailable, message) {}
};

/// Asks this user's job on this machine, and returns its answer within 2 s. `pid` is any process of the job, or one
/// above it, or 0 if there is only one job. Throws NoJob if there is none, an Error with the same status if it does not
/// answer, and a usage error if several do.
std::string ask_for_status(pid_t pid, bool as_json, bool with_stacks);

/// The sockets of that job's replicas on this machine. It throws likewise.
std::vector<fs::path> find_replicas(pid_t pid);

}  // namespace muster
