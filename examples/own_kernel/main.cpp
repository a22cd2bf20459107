// A kernel of the program's own, between Muster's operations. Run it with `muster run -- own_kernel`.
#include <iostream>
#include <muster/muster.hpp>

#include "fill.hpp"

int main() try {
  constexpr int count = 1 << 20;
  muster::Worker worker;
  muster::Device device = worker.open_device(muster::DeviceChoice::cuda);
  const auto values = device.allocate<float>(count);
  std::cout << "local rank " << worker.local_rank() << " has " << device.description() << '\n' << std::flush;

  // On the device's stream the kernel comes after the allocation's zeros and before the all-reduce, with no wait.
  const cudaError_t launched =
      launch_fill(device.stream(), values.data(), count, static_cast<float>(worker.rank() + 1));
  if (launched != cudaSuccess) throw muster::failure("cannot launch the kernel: ", cudaGetErrorString(launched));
  device.all_reduce(values.data(), count);

  std::cout << "the ranks' values add up to " << device.download(values.data(), count).back() << '\n';
  return 0;
} catch (const muster::Error& error) {
  std::cerr << error.what() << '\n';
  return error.status();
}
