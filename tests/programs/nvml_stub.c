// The few functions of NVIDIA's management library that Muster calls. GPU N is N + 1 tenths busy, and uses N + 1 GiB.
#include <stdint.h>

#define EXPORT __attribute__((visibility("default")))

// NOLINTBEGIN(readability-identifier-naming): the names are NVIDIA's.
EXPORT int nvmlInit_v2(void) { return 0; }

EXPORT int nvmlDeviceGetHandleByIndex_v2(unsigned index, uintptr_t* device) {
  *device = index + 1;
  return 0;
}

EXPORT int nvmlDeviceGetUtilizationRates(uintptr_t device, unsigned* percents) {
  percents[0] = 10 * (unsigned)device;
  return 0;
}

EXPORT int nvmlDeviceGetMemoryInfo(uintptr_t device, uint64_t* total_free_and_used) {
  total_free_and_used[2] = (uint64_t)device << 30U;
  return 0;
}
// NOLINTEND(readability-identifier-naming)
