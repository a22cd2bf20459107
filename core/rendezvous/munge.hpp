#pragma once

#include <memory>

#include "rendezvous/handshake.hpp"

namespace muster {

/// MUNGE, the daemon by which a Slurm cluster's nodes know each other's users. Null if it does not answer here.
std::shared_ptr<const handshake::UserAuthority> open_munge();

}  // namespace muster
