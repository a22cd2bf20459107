#include "trainer/loop/device_rows.hpp"

#include <malloc.h>

#include "worker/backend_instance.hpp"

namespace muster::train {

DeviceRows::DeviceRows(Device& device, Rows& rows)
    : memory(backend_of(device).allocate(&backend::Table::allocate_table, rows.count * rows.width * sizeof(float))) {
  auto* next = static_cast<float*>(memory.get());
  for (std::vector<float>& chunk : rows.chunks) {
    device.upload(next, chunk);
    next += chunk.size();
    chunk = std::vector<float>();
    ::malloc_trim(0);  // glibc would otherwise keep the freed memory for itself.
  }
  backend_of(device).call(&backend::Table::seal_table, memory.get(), &table);
}

}  // namespace muster::train
