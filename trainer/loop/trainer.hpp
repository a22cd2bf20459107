#pragma once

#include <functional>

#include "trainer/loop/settings.hpp"

namespace muster::train {

/// Gives the user's settings on top of those defaults.
using ReadSettings = std::function<Settings(Defaults)>;

/// One rank's whole training run. Returns its exit status: 0, or that of the signal that stopped it after a save.
int train(Worker& worker, const ReadSettings& read_settings);

}  // namespace muster::train
