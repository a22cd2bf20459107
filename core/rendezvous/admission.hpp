// Who may take a seat at the leader.
//
// With MUSTER_TOKEN, whoever has come this far has proved to be of this job. Without it, a replica shows that by
// knowing the job: its id, or where the platform gives none its program, and its size. Anybody else is a stranger, who
// learns nothing from being refused and cannot end the job.
#pragma once

#include "rendezvous/messages.hpp"

namespace muster {

struct Refusal {
  std::string for_replica;
  std::string for_leader;
  bool is_of_this_job = false;  // The replica is the job's own, and has been set up wrongly.

  static Refusal of_taken_seat(Replica seat);
};

/// Nothing if that replica may have the seat that it claims, as soon as it is free.
std::optional<Refusal> find_refusal(const Terms& terms, const Policy& policy, const message::Hello& hello);

}  // namespace muster
