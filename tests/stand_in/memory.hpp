#pragma once

#include <cstddef>

namespace stand_in {

/// Whether the range lies within one allocation on the device, or within one range of pinned host memory.
bool gpu_can_reach(const void* memory, std::size_t bytes);

/// Device memory can be read and written only while one of these lives.
class DeviceAccess {
 public:
  DeviceAccess();
  DeviceAccess(const DeviceAccess&) = delete;
  DeviceAccess& operator=(const DeviceAccess&) = delete;
  ~DeviceAccess();
};

}  // namespace stand_in
