// Each of a block's threads is a fiber, which runs until its next barrier.
#include "grid.hpp"

#include <algorithm>
#include <array>
#include <boost/context/fiber.hpp>
#include <boost/context/pooled_fixedsize_stack.hpp>
#include <span>

#include "memory.hpp"
#include "settings.hpp"
#include "streams.hpp"

// The real kernels.
#include "cuda/kernels.cu"  // NOLINT(bugprone-suspicious-include)

uint3 threadIdx, blockIdx;
dim3 blockDim, gridDim;

namespace stand_in {
namespace {

using Fiber = boost::context::fiber;

constexpr unsigned most_threads = 1024;
constexpr std::size_t warp_size = 32;
constexpr std::size_t stack_bytes = 32768;

enum class State : std::uint8_t { ready, at_warp_barrier, at_block_barrier, done };

struct Thread {
  Fiber fiber;
  State state;
  std::uint64_t offered;  // to its partner in a shuffle
};

std::array<Thread, most_threads> threads_of_block;
Fiber block_runner;  // where the running thread returns to

void wait_at(State barrier) {
  threads_of_block[threadIdx.x].state = barrier;
  block_runner = std::move(block_runner).resume();
}

void start(Thread& thread, const std::function<void()>& kernel) {
  static boost::context::pooled_fixedsize_stack stacks(stack_bytes);
  thread.state = State::ready;
  thread.fiber = Fiber(std::allocator_arg, stacks, [&](Fiber&& caller) {
    block_runner = std::move(caller);
    kernel();
    thread.state = State::done;
    return std::move(block_runner);
  });
}

// The last thread goes first, so that a kernel which counts on the usual order fails.
void resume_ready_threads(std::span<Thread> block) {
  for (unsigned index = block.size(); index-- > 0;) {
    Thread& thread = block[index];
    if (thread.state != State::ready) continue;
    threadIdx.x = index;
    thread.fiber = std::move(thread.fiber).resume();
  }
}

// Returns whether the barrier opened. Threads that have returned do not hold it up.
bool open_barrier(std::span<Thread> group, State barrier) {
  const auto waiting = std::ranges::count(group, barrier, &Thread::state);
  const auto done = std::ranges::count(group, State::done, &Thread::state);
  if (waiting == 0 || waiting + done < std::ssize(group)) return false;
  for (Thread& thread : group) {
    if (thread.state == barrier) thread.state = State::ready;
  }
  return true;
}

bool open_barriers(std::span<Thread> block) {
  bool any_opened = open_barrier(block, State::at_block_barrier);
  for (std::size_t first = 0; first < block.size(); first += warp_size) {
    const std::span warp = block.subspan(first, std::min(warp_size, block.size() - first));
    if (open_barrier(warp, State::at_warp_barrier)) any_opened = true;
  }
  return any_opened;
}

void run_block(std::span<Thread> block, const std::function<void()>& kernel) {
  for (Thread& thread : block) start(thread, kernel);
  do {
    resume_ready_threads(block);
  } while (open_barriers(block));
  if (std::ranges::count(block, State::done, &Thread::state) < std::ssize(block))
    broken_rule("a kernel's threads wait at different barriers");
}

}  // namespace

cudaError_t enqueue_grid(cudaStream_t stream, unsigned blocks, unsigned threads, std::function<void()> kernel) {
  if (blocks == 0 || threads == 0 || threads > most_threads) return cudaErrorInvalidConfiguration;
  return enqueue(stream, [=, kernel = std::move(kernel)] {
    gridDim = blocks;
    blockDim = threads;
    for (blockIdx.x = 0; blockIdx.x < blocks; ++blockIdx.x)
      run_block(std::span(threads_of_block).first(threads), kernel);
  });
}

// A partner that has returned gives NaN.
std::uint64_t exchange_in_warp(std::uint64_t bits, unsigned lane_mask) {
  threads_of_block[threadIdx.x].offered = bits;
  wait_at(State::at_warp_barrier);
  const Thread& partner = threads_of_block[threadIdx.x ^ lane_mask];
  const std::uint64_t taken = partner.state == State::done ? ~std::uint64_t{0} : partner.offered;
  wait_at(State::at_warp_barrier);
  return taken;
}

void check_pointers(std::initializer_list<const void*> pointers) {
  for (const void* pointer : pointers) {
    if (pointer != nullptr && !gpu_can_reach(pointer, 0)) broken_rule("a kernel was given memory of the host");
  }
}

}  // namespace stand_in

// NOLINTBEGIN(bugprone-reserved-identifier)
void __syncthreads() { stand_in::wait_at(stand_in::State::at_block_barrier); }
void __syncwarp() { stand_in::wait_at(stand_in::State::at_warp_barrier); }
// NOLINTEND(bugprone-reserved-identifier)
