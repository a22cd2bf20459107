// What a trainer's WorldWitness tells the leader's WorldJudge.
#pragma once

#include "topology/roster.hpp"
#include "topology/stack.hpp"

namespace muster {

/// A rank in a world, and where that world meets.
struct WorldPlace {
  int rank = 0;
  int size = 0;
  std::string host;
  int port = 0;
  std::string file;  // For a world that meets in a file.

  bool operator==(const WorldPlace&) const = default;
  /// Not so if the program has brought a store of its own.
  [[nodiscard]] bool has_address() const { return port != 0 || !file.empty(); }
  static auto fields(auto& self) { return std::tie(self.rank, self.size, self.host, self.port, self.file); }
};

namespace message {

/// Something that one of a worker's processes does. A worker is a copy of the command, or one of a launcher's children.
struct WorldNews {
  enum class Kind : std::uint8_t {
    joins,
    leaves,  // Or it has ended.
    // It does these three outside any world.
    trains,
    computes_gradients,
    is_alone_in_mpi,
    serves_rendezvous,  // All that /proc shows of a world, where the start-up hook is missing.
  };

  /// Whether the worker has other processes that may join too.
  enum class Company : std::uint8_t {
    none,
    some,
    spawned,  // The process is one of several that the worker has spawned.
  };

  Round round;
  Kind kind = Kind::joins;
  int pid = 0;
  WorldPlace given;  // The worker's place in the job. Its rank tells the worker from the others.
  bool is_launched = false;
  bool is_beside_launcher = false;  // A step of a script whose launcher does the training.
  bool is_connected = false;        // It listens on a TCP port, or has a connection to one of the job's machines.
  Frame location;
  std::string cure;  // How the process's library is made to train together.

  // Of a join.
  WorldPlace used;
  bool is_own_host = false;  // `used.host` names whichever machine the process is on.
  Company company = Company::some;
  Strings variables_with_rank;  // Those whose value is `used.rank`, of the ones that scripts mistake for RANK.

  static auto fields(auto& self) {
    return std::tie(self.round, self.kind, self.pid, self.given, self.is_launched, self.is_beside_launcher,
                    self.is_connected, self.location, self.cure, self.used, self.is_own_host, self.company,
                    self.variables_with_rank);
  }
};

}  // namespace message
}  // namespace muster
