// Puts work of its own on the Device's stream and communicator, through the stand-in whose file is its argument.
#include <dlfcn.h>

#include <iostream>
#include <muster/muster.hpp>

int main(int argc, char** argv) try {
  muster::Worker worker;
  muster::Device device = worker.open_device(muster::DeviceChoice::cuda);
  void* const stand_in = ::dlopen(argv[argc - 1], RTLD_NOW | RTLD_NOLOAD);
  const auto clear = reinterpret_cast<int (*)(float*, CUstream_st*)>(::dlsym(stand_in, "stand_in_clear"));
  const auto sum = reinterpret_cast<int (*)(float*, ncclComm*, CUstream_st*)>(::dlsym(stand_in, "stand_in_sum"));

  // On two ranks that is 1 + 1, then 2 + 0, and then 2 + 2. No other order gives 4.
  const auto value = device.copy_of(std::vector<float>{1});
  device.all_reduce(value.data(), 1);
  if (worker.local_rank() == 1) clear(value.data(), device.stream());
  device.complete(sum(value.data(), device.communicator(), device.stream()));
  device.all_reduce(value.data(), 1);
  std::cout << "attempt " << worker.attempt() << " has " << device.download(value.data(), 1).front() << '\n';
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
