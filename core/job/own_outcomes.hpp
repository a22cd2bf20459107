// The outcomes that a replica makes of what happens to itself.
#pragma once

#include "job/job.hpp"
#include "job/signal_receiver.hpp"

namespace muster {

/// `what` ends the sentence that begins with the replica's name.
Outcome about_replica(const JobSetup& setup, Outcome::Kind kind, int status, const std::string& what);

/// It says whom the signal is meant for, and how long the workers may save.
Outcome outcome_of_signal(const JobSetup& setup, SignalReceiver::Signal signal);

}  // namespace muster
