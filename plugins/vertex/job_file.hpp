// CustomJob and HyperparameterTuningJob files, bare or wrapped.
#pragma once

#include "muster/plugin.hpp"

namespace muster::vertex {

bool recognises(const kit::Field& file);
kit::JobFile read_job(const kit::Field& file, const kit::Rehearsal& rehearsal);

}  // namespace muster::vertex
