#include "cpu/memory.hpp"

#include <cstring>
#include <new>

#include "failure.hpp"

namespace muster::backend::cpu {
namespace {

constexpr std::align_val_t cache_line{64};

}  // namespace

void* Memory::allocate_uncleared(std::size_t bytes) {
  void* memory = ::operator new(bytes, cache_line, std::nothrow);
  if (memory == nullptr) throw failure("out of memory: cannot allocate ", bytes >> 20U, " MiB");
  return memory;
}

void* Memory::allocate(std::size_t bytes) { return std::memset(allocate_uncleared(bytes), 0, bytes); }

void* Memory::allocate_shared(const MpiCollectives& world, std::size_t bytes) {
  auto buffers = SharedBuffers::make(world, bytes);
  if (buffers == nullptr) return allocate(bytes);
  rank_ = world.rank();
  shared_.push_back(std::move(buffers));
  return shared_.back()->of_rank(rank_);
}

void Memory::release(void* memory) {
  const auto erased = std::erase_if(shared_, [&](const auto& buffers) { return buffers->of_rank(rank_) == memory; });
  if (erased == 0) ::operator delete(memory, cache_line);
}

std::vector<float*> Memory::places_of(const MpiCollectives& world, const float* values) const {
  std::vector<float*> places;
  for (const auto& buffers : shared_) {
    if (!buffers->holds(rank_, values)) continue;
    const std::ptrdiff_t offset = values - buffers->of_rank(rank_);
    for (int rank = 0; rank < world.size(); ++rank) places.push_back(buffers->of_rank(rank) + offset);
  }
  return places;
}

}  // namespace muster::backend::cpu
