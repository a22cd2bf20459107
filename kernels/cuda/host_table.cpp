#include "cuda/host_table.hpp"

#include <sys/mman.h>

#include "cuda/check.hpp"

namespace muster::backend::cuda {

HostTable::HostTable(std::size_t bytes)
    : bytes_(bytes), memory_(::mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)) {
  if (memory_ == MAP_FAILED)
    throw failure("out of memory: ", bytes >> 20U, " MiB of data fit neither on the GPU nor on the host");
}

HostTable::~HostTable() {
  if (is_pinned_) cudaHostUnregister(memory_);
  ::munmap(memory_, bytes_);
}

const float* HostTable::pin() {
  check(cudaHostRegister(memory_, bytes_, cudaHostRegisterMapped),
        text_of("pinning ", bytes_ >> 20U, " MiB for the data").c_str());
  is_pinned_ = true;
  void* on_device = nullptr;
  check(cudaHostGetDevicePointer(&on_device, memory_, 0), "cudaHostGetDevicePointer");
  return static_cast<const float*>(on_device);
}

}  // namespace muster::backend::cuda
