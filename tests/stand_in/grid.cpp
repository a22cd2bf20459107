#include "grid.hpp"

#include <ucontext.h>

#include <algorithm>
#include <array>
#include <span>
#include <vector>

// The real kernels.
#include "cuda/kernels.cu"  // NOLINT(bugprone-suspicious-include)

uint3 threadIdx, blockIdx;
dim3 blockDim, gridDim;

namespace stand_in {
namespace {

constexpr unsigned most_threads = 1024;
constexpr unsigned warp_size = 32;

enum class State : std::uint8_t { ready, at_warp_barrier, at_block_barrier, done };

struct Fiber {
  ucontext_t context;
  State state;
  std::uint64_t offered;
  std::array<char, 32768> stack;
};

std::array<Fiber, most_threads> fibers;
ucontext_t scheduler;
const std::function<void()>* running = nullptr;

void wait_at(State barrier) {
  Fiber& fiber = fibers[threadIdx.x];
  fiber.state = barrier;
  ::swapcontext(&fiber.context, &scheduler);
}

void run_thread() {
  (*running)();
  fibers[threadIdx.x].state = State::done;
}

// Threads that have returned do not hold a barrier up.
bool release(std::span<Fiber> group, State barrier) {
  const auto waiting = std::ranges::count(group, barrier, &Fiber::state);
  if (waiting == 0 || waiting + std::ranges::count(group, State::done, &Fiber::state) < std::ssize(group)) return false;
  for (Fiber& fiber : group) fiber.state = fiber.state == barrier ? State::ready : State::done;
  return true;
}

void start(Fiber& fiber) {
  ::getcontext(&fiber.context);
  fiber.context.uc_stack = {.ss_sp = fiber.stack.data(), .ss_flags = 0, .ss_size = fiber.stack.size()};
  fiber.context.uc_link = &scheduler;
  fiber.state = State::ready;
  ::makecontext(&fiber.context, run_thread, 0);
}

// The last thread goes first, so that a kernel which counts on the usual order fails.
bool run_block(std::span<Fiber> block) {
  std::ranges::for_each(block, start);
  for (bool released = true; released;) {
    for (threadIdx.x = blockDim.x; threadIdx.x-- > 0;) {
      if (block[threadIdx.x].state == State::ready) ::swapcontext(&scheduler, &block[threadIdx.x].context);
    }
    released = release(block, State::at_block_barrier);
    for (std::size_t first = 0; first < block.size(); first += warp_size)
      released = release(block.subspan(first, std::min<std::size_t>(warp_size, block.size() - first)),
                         State::at_warp_barrier) ||
                 released;
  }
  return std::ranges::count(block, State::done, &Fiber::state) == std::ssize(block);
}

}  // namespace

cudaError_t run_grid(unsigned blocks, unsigned threads, const std::function<void()>& kernel) {
  if (blocks == 0 || threads == 0 || threads > most_threads) return cudaErrorInvalidConfiguration;
  running = &kernel;
  gridDim = blocks;
  blockDim = threads;
  for (blockIdx.x = 0; blockIdx.x < blocks; ++blockIdx.x) {
    if (!run_block(std::span(fibers).first(threads))) return cudaErrorLaunchTimeout;
  }
  return cudaSuccess;
}

std::uint64_t exchange_in_warp(std::uint64_t bits, unsigned lane_mask) {
  fibers[threadIdx.x].offered = bits;
  wait_at(State::at_warp_barrier);
  const Fiber& partner = fibers[threadIdx.x ^ lane_mask];
  bits = partner.state == State::done ? ~std::uint64_t{0} : partner.offered;
  wait_at(State::at_warp_barrier);
  return bits;
}

}  // namespace stand_in

// NOLINTBEGIN(bugprone-reserved-identifier)
void __syncthreads() { stand_in::wait_at(stand_in::State::at_block_barrier); }
void __syncwarp() { stand_in::wait_at(stand_in::State::at_warp_barrier); }
// NOLINTEND(bugprone-reserved-identifier)
