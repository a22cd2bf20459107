#pragma once

#include "topology/outcome.hpp"

namespace muster {

/// Why a replica stops its workers. The reason alone decides how they are treated.
enum class StopReason : std::uint8_t {
  finished,  // The stage has succeeded. What still works is awaited.
  failure,   // A rank has failed or hung, or a replica is lost. The workers may save, but their peers may be gone.
  planned,   // A signal, the time limit or a change of size. All workers are there, and may save together.
  stale,     // The job may have gone on without this replica, so its workers must not save.
};

struct StopOrder {
  StopReason reason = StopReason::finished;
  Outcome cause;
  int delivered_signal = 0;  // The workers have had it from the platform already.

  /// For a replica that is still part of the job.
  static StopOrder because_of(const Outcome& cause) {
    if (!cause.failed()) return {StopReason::finished, cause};
    if (cause.kind == Outcome::Kind::growth) return {StopReason::planned, cause};
    if (cause.kind == Outcome::Kind::signal) return {StopReason::planned, cause};
    return {StopReason::failure, cause};
  }
};

/// Whether a stop that is under way for one reason gives way to a later one. A worker is never signalled twice.
constexpr bool overrules(StopReason later, StopReason earlier) {
  return later != earlier && (earlier == StopReason::finished || later == StopReason::stale);
}

}  // namespace muster
