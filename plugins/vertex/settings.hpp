// The parts of a CustomJob that are only checked, since they change nothing in a rehearsal.
#pragma once

#include "muster/plugin.hpp"

namespace muster::vertex {

void check_settings(const kit::Field& spec);
/// A worker pool's disks, mounts and reservation.
void check_hardware(const kit::Field& pool);

}  // namespace muster::vertex
