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

/// Each is answered with a list of strings. Kinds are only ever added: an embedding program may be older than `muster`.
struct Request {
  enum class Kind : std::uint8_t {
    describe,    // the plugin's answer as key, value, key, value..., with "platform" and "timeout_ms" added
    all_gather,  // every rank's bytes, once all have asked
    host_mpi,    // this worker's variables as name, value..., once all ranks have asked and the MPI host is up
    // These five are LauncherDesk's.
    launcher,  // the bytes are a LauncherRequest, and the answer is a LauncherAnswer, once there is one
    joining,   // "PID SIZE", from the start-up hook, before its process joins a world of that size
    joined,    // "RANK SIZE", once it has
    note,      // a line for the replica's log
    refusal,   // the reason why the job cannot work

    warning,  // from the worker API, which prints nothing itself
  };

  Kind kind = Kind::describe;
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
