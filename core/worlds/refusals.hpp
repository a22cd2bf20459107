// The words for what WorldJudge has found: what was given, what was used, the line and the cure.
#pragma once

#include "topology/outcome.hpp"
#include "worlds/world_news.hpp"

namespace muster {

/// News, and where it has come from.
struct Testimony {
  message::WorldNews news;
  Replica replica;
  int node = 0;  // The platform's number.
  std::string host;
};

namespace refusal {

Outcome of_missing_rank(const Testimony& join);
Outcome of_same_rank(const Testimony& join, const Testimony& rival);
/// `join` is the one to blame, of workers that all wait for worlds which cannot fill.
Outcome of_endless_wait(const Testimony& join, bool misses_leader);
/// The program may have failed by chance, so this one may be restarted.
Outcome of_desertion(const Testimony& finish, const Testimony& join);
Outcome of_own_worlds(const Testimony& join, const Testimony& other);
Outcome of_training_apart(const Testimony& one, const Testimony& other);

}  // namespace refusal

std::string warning_of_listeners(const Testimony& one, const Testimony& other);
std::string warning_of_gradients(const Testimony& one, const Testimony& other);

}  // namespace muster
