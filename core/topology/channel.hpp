// What a worker and its replica say over the worker's channel, a private Unix socket.
#pragma once

#include "base/time.hpp"
#include "base/wire.hpp"

namespace muster {

/// Tells the start-up hook how far a launcher has come. Its descendants inherit it, and are left alone.
constexpr const char* launcher_variable = "MUSTER_LAUNCHER";

}  // namespace muster

namespace muster::channel {

constexpr const char* path_variable = "MUSTER_CHANNEL";
constexpr std::size_t largest_message = std::size_t{64} << 20U;

// The kinds of request. Each is answered with a list of strings.

/// The plugin's answer as key, value, key, value..., with "platform" and "timeout_ms" added.
constexpr const char* describe = "describe";
/// Every rank's bytes, once all have asked.
constexpr const char* all_gather = "all_gather";
/// This worker's variables as name, value..., once all ranks have asked and the MPI host is up.
constexpr const char* host_mpi = "host_mpi";
/// From the worker API, which prints nothing itself.
constexpr const char* warning = "warning";

// HookService answers the rest.
constexpr const char* launcher = "launcher";  // A LauncherRequest, which gets a LauncherAnswer once there is one.
constexpr const char* report = "report";      // The JSON of a HookReport.
constexpr const char* note = "note";          // A line for the replica's log.
constexpr const char* refusal = "refusal";    // The reason why the job cannot work.

inline bool is_of_hook(const std::string& kind) {
  return kind == launcher || kind == report || kind == note || kind == refusal;
}

struct Request {
  std::string kind = describe;
  int rank = -1;
  std::string bytes;

  static auto fields(auto& self) { return std::tie(self.kind, self.rank, self.bytes); }
};

inline Strings flatten(const StringMap& map) {
  Strings flat;
  for (const auto& [key, value] : map) flat.insert(flat.end(), {key, value});
  return flat;
}

inline StringMap unflatten(const Strings& flat) {
  StringMap map;
  for (std::size_t at = 0; at + 1 < flat.size(); at += 2) map[flat[at]] = flat[at + 1];
  return map;
}

}  // namespace muster::channel
