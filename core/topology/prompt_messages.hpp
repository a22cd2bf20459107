// How the prompt of a rank that waits in breakpoint() gets to `muster attach`. The rank's replica is the holder, and
// the one at which the user has attached is the visitor. If they differ, the leader passes the messages on.
#pragma once

#include "topology/roster.hpp"

namespace muster::message {

constexpr int any_rank = -2;

/// The ranks of its workers that are in a debugger now. A worker without a rank has -1.
struct Debugging {
  Round round;
  std::vector<int> ranks;
  std::string news;  // For the log.
  static auto fields(auto& self) { return std::tie(self.round, self.ranks, self.news); }
};

struct Visit {
  Replica visitor;
  int number = 0;

  auto operator<=>(const Visit&) const = default;
  static auto fields(auto& self) { return std::tie(self.visitor, self.number); }
};

struct ToPrompt {
  enum class Kind : std::uint8_t { attach, input, detach };

  Kind kind = Kind::attach;
  Visit visit;
  int rank = any_rank;
  std::string text;
  static auto fields(auto& self) { return std::tie(self.kind, self.visit, self.rank, self.text); }
};

/// All but output end the visit, and their text says why.
struct FromPrompt {
  enum class Kind : std::uint8_t { output, end, refusal, not_here };

  Kind kind = Kind::output;
  Visit visit;
  std::string text;
  static auto fields(auto& self) { return std::tie(self.kind, self.visit, self.text); }
};

}  // namespace muster::message
