// What workers leave running when they end.
#pragma once

#include "process/descendants.hpp"
#include "process/signal_route.hpp"

namespace muster {

/// In the order in which they are ended, since each may need those after it.
enum class LeftoverKind : std::uint8_t {
  program,  // Such as an upload in the background.
  filter,   // It ends by itself when its input does.
  helper,   // It only serves a program that has gone, as a data loader's process does.
};

struct Leftover {
  ProcessInfo process;
  LeftoverKind kind = LeftoverKind::program;
};

/// Every descendant outside those sessions. One that has ended and is not yet reaped counts as a program, since the
/// children that it has just left behind may be missing from `descendants`.
std::vector<Leftover> find_leftovers(const Descendants& descendants, const std::set<pid_t>& spared_sessions,
                                     ProcessClassifier classify);

/// Such as "'aws' (pid 41), 'sleep' (pid 44) and 3 more". Arguments are left out, since they may hold secrets.
std::string names_of(const std::vector<ProcessInfo>& processes);

}  // namespace muster
