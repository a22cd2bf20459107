#pragma once

#include <array>

#include "base/time.hpp"
#include "muster/json.hpp"
#include "topology/snapshot.hpp"

namespace muster {

/// Something that the leader has seen or decided, for the job's journal.
struct JobEvent {
  enum class Kind : std::uint8_t {
    join,       // Of `replica` on `host`.
    loss,       // Likewise, and `text` says how.
    start,      // Of `round`.
    progress,   // The round's first, and then one each minute.
    finish,     // `replica`'s workers have succeeded.
    notice,     // `text` is about a long silence, a straggler, memory or the loss.
    stop,       // The round has ended with `outcome`, and another follows.
    end,        // The job has.
    reserve,    // `replica` has no part in the round.
    absence,    // The job goes on without `replica`, or without those that `text` names.
    departure,  // Likewise, after that replica's workers had succeeded.
    unfit,      // `replica` on `host` is left out from now on, and `text` says why.
    usage,      // Of `replica`'s `workers`.
    preflight,  // It has measured those `figures`.
  };

  Kind kind = Kind::notice;
  Round round;
  std::string replica;
  std::string host;
  std::string text;
  Outcome outcome;
  Duration silence{};  // At a stop or the end: how long ago the last progress was.
  std::vector<WorkerSnapshot> workers;
  Json figures;
};

/// As the journal has it.
inline const char* name_of(JobEvent::Kind kind) {
  constexpr std::array names = {"join", "loss",    "start",   "progress",  "finish", "notice", "stop",
                                "end",  "reserve", "absence", "departure", "unfit",  "usage",  "preflight"};
  return names.at(static_cast<std::size_t>(kind));
}

}  // namespace muster
