#pragma once

#include "trainer/loop/settings.hpp"

namespace muster::train {

/// One rank's whole training run. Returns its exit status: 0, or that of the signal that stopped it after a save.
int train(Worker& worker, const Settings& given);

}  // namespace muster::train
