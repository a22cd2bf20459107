#pragma once

#include <set>

#include "rendezvous/messages.hpp"

namespace muster {

/// The all-gathers of one round that still lack a contribution.
class Gathers {
 public:
  using Parts = std::map<int, std::string>;  // by trainer index

  explicit Gathers(int trainers) : trainers_(trainers) {}

  /// Returns all the parts if this one was the last.
  std::optional<Parts> add(int trainer, const message::Contribute& contribution);

  /// Notes that a trainer will contribute nothing more.
  void retire(int trainer) { retired_.insert(trainer); }
  /// A retired trainer that others are waiting for.
  [[nodiscard]] std::optional<int> deserter() const;

 private:
  struct Pending {
    std::set<int> parties;  // empty: all
    Parts parts;
  };

  int trainers_;
  std::map<std::string, Pending> pending_;
  std::set<int> retired_;
};

}  // namespace muster
