// What a trainer's WorldWitness tells the leader's WorldJudge.
#pragma once

#include "base/time.hpp"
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
    has_joined,  // The call has returned.
    leaves,      // Or it has ended.
    finishes,    // The whole worker has, with status 0, and has left no process behind.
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

  /// What TCP shows of other ways in which the workers may meet.
  enum class Contact : std::uint8_t {
    none,
    listens,    // Where another worker could reach it.
    connected,  // To one of the job's machines.
  };

  Round round;
  Kind kind = Kind::joins;
  int pid = 0;
  WorldPlace given;  // The worker's place in the job. Its rank tells the worker from the others.
  bool is_launched = false;
  bool is_beside_launcher = false;  // A step of a script whose launcher does the training.
  Contact contact = Contact::none;
  Frame location;
  std::string cure;  // How the process's library is made to train together.

  // Of a join.
  WorldPlace used;
  bool is_own_host = false;  // `used.host` names whichever machine the process is on.
  Duration timeout{};        // For its collectives, or 0.
  Company company = Company::some;
  Strings variables_with_rank;  // Those whose value is `used.rank`, of the ones that scripts mistake for RANK.

  static auto fields(auto& self) {
    return std::tie(self.round, self.kind, self.pid, self.given, self.is_launched, self.is_beside_launcher,
                    self.contact, self.location, self.cure, self.used, self.is_own_host, self.timeout, self.company,
                    self.variables_with_rank);
  }
};

}  // namespace message
}  // namespace muster
