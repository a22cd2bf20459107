#pragma once

#include "muster/device.hpp"
#include "trainer/features/dataset.hpp"

namespace muster::train {

/// Rows that batches can be taken from. They are on the device, unless they did not fit there.
struct DeviceRows {
  /// Each chunk is freed as soon as it is uploaded, so that the rows are never in memory twice.
  DeviceRows(Device& device, Rows& rows);

  std::shared_ptr<void> memory;
  backend::SealedTable table{};
};

}  // namespace muster::train
