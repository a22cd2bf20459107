// Each allocation on the device is a mapping of its own, which is protected except while the GPU's work runs.
#include "memory.hpp"

#include <sys/mman.h>

#include <cstring>
#include <map>
#include <span>

#include "settings.hpp"
#include "streams.hpp"

namespace stand_in {
namespace {

constexpr std::size_t page_bytes = 4096;
constexpr std::size_t alignment = 256;
constexpr int nan_byte = 0xFF;

struct Allocation {
  std::size_t bytes;
  std::span<char> pages;  // without the guard page; empty for pinned host memory

  [[nodiscard]] bool is_on_device() const { return !pages.empty(); }
};

std::map<const char*, Allocation> allocations;

std::size_t round_up(std::size_t bytes, std::size_t unit) { return (bytes + unit - 1) / unit * unit; }

std::size_t total_bytes() {
  constexpr int default_mib = 1536;
  return setting("STAND_IN_MEMORY_MIB").value_or(default_mib) << 20U;
}

std::size_t free_bytes() {
  std::size_t bytes = total_bytes();
  for (const auto& [start, allocation] : allocations) {
    if (allocation.is_on_device()) bytes -= allocation.bytes;
  }
  return bytes;
}

void protect_device_memory(int protection) {
  for (const auto& [start, allocation] : allocations) {
    if (allocation.is_on_device()) ::mprotect(allocation.pages.data(), allocation.pages.size(), protection);
  }
}

// The allocation that `memory` points into or just behind, or null.
const std::pair<const char* const, Allocation>* allocation_at(const void* memory) {
  const auto* address = static_cast<const char*>(memory);
  const auto next = allocations.upper_bound(address);
  if (next == allocations.begin()) return nullptr;
  const auto& entry = *std::prev(next);
  return address <= entry.first + entry.second.bytes ? &entry : nullptr;
}

// One side of a copy may be any memory of the host, but it must not run over the end of an allocation.
bool overruns(const void* memory, std::size_t bytes) {
  const auto* entry = allocation_at(memory);
  return entry != nullptr && entry->second.is_on_device() && !gpu_can_reach(memory, bytes);
}

cudaError_t release(void* memory, bool on_device, const char* caller) {
  if (const cudaError_t error = refuse_if_capturing(); error != cudaSuccess) return error;
  const auto found = allocations.find(static_cast<char*>(memory));
  if (found == allocations.end() || found->second.is_on_device() != on_device)
    broken_rule(caller, " was given memory that is not its to free");
  run_everything(caller);
  if (on_device) ::munmap(found->second.pages.data(), found->second.pages.size() + page_bytes);
  allocations.erase(found);
  return cudaSuccess;
}

}  // namespace

bool gpu_can_reach(const void* memory, std::size_t bytes) {
  const auto* entry = allocation_at(memory);
  return entry != nullptr && static_cast<const char*>(memory) + bytes <= entry->first + entry->second.bytes;
}

DeviceAccess::DeviceAccess() { protect_device_memory(PROT_READ | PROT_WRITE); }
DeviceAccess::~DeviceAccess() { protect_device_memory(PROT_NONE); }

}  // namespace stand_in

using namespace stand_in;

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name,readability-named-parameter)
cudaError_t cudaMalloc(void** memory, std::size_t bytes) {
  if (const cudaError_t error = refuse_if_capturing(); error != cudaSuccess) return error;
  if (bytes == 0) return cudaErrorInvalidValue;
  if (bytes > free_bytes()) return cudaErrorMemoryAllocation;
  const std::size_t mapped = round_up(bytes, page_bytes);
  void* mapping = ::mmap(nullptr, mapped + page_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) return cudaErrorMemoryAllocation;
  // Every change of protection walks all the pages, so small ones would make cuBLASLt's workspaces slow.
  ::madvise(mapping, mapped, MADV_HUGEPAGE);
  std::memset(mapping, nan_byte, mapped);
  ::mprotect(mapping, mapped + page_bytes, PROT_NONE);

  // It ends as near to the guard page as its alignment allows.
  const std::span pages(static_cast<char*>(mapping), mapped);
  char* start = pages.last(round_up(bytes, alignment)).data();
  allocations[start] = {bytes, pages};
  *memory = start;
  return cudaSuccess;
}

cudaError_t cudaFree(void* memory) { return release(memory, true, "cudaFree"); }

cudaError_t cudaHostRegister(void* memory, std::size_t bytes, unsigned flags) {
  if (const cudaError_t error = refuse_if_capturing(); error != cudaSuccess) return error;
  if (bytes == 0 || (flags & cudaHostRegisterMapped) == 0) return cudaErrorInvalidValue;
  // Pinned pages are resident, whether or not they have been written to.
  auto* start = static_cast<volatile char*>(memory);
  for (std::size_t at = 0; at < bytes; at += page_bytes) {
    const char unchanged = start[at];
    start[at] = unchanged;
  }
  allocations[static_cast<char*>(memory)] = {bytes, {}};
  return cudaSuccess;
}

cudaError_t cudaHostUnregister(void* memory) { return release(memory, false, "cudaHostUnregister"); }

cudaError_t cudaHostGetDevicePointer(void** on_device, void* on_host, unsigned) {
  if (!gpu_can_reach(on_host, 1)) return cudaErrorInvalidValue;
  *on_device = on_host;
  return cudaSuccess;
}

cudaError_t cudaMemGetInfo(std::size_t* available, std::size_t* total) {
  *available = free_bytes();
  *total = total_bytes();
  return cudaSuccess;
}

cudaError_t cudaMemsetAsync(void* memory, int value, std::size_t bytes, cudaStream_t stream) {
  if (!gpu_can_reach(memory, bytes)) return cudaErrorInvalidValue;
  return enqueue(stream, [=] { std::memset(memory, value, bytes); });
}

// With pageable memory, the real call blocks until the stream has come that far.
cudaError_t cudaMemcpyAsync(void* to, const void* from, std::size_t bytes, cudaMemcpyKind, cudaStream_t stream) {
  if (const cudaError_t error = refuse_if_capturing(); error != cudaSuccess) return error;
  if (overruns(to, bytes) || overruns(from, bytes)) return cudaErrorInvalidValue;
  const bool is_pageable = !gpu_can_reach(to, bytes) || !gpu_can_reach(from, bytes);
  if (is_pageable && cudaStreamQuery(stream) != cudaSuccess)
    broken_rule("a copy of pageable memory would wait for its stream without a deadline");
  return enqueue(stream, [=] { std::memcpy(to, from, bytes); });
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name,readability-named-parameter)
