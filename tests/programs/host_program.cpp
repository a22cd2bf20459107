// A program with MPI and OpenMP of its own. It prints their settings before and after it has used the CPU backend.
#include <mpi.h>
#include <omp.h>

#include <csignal>
#include <iostream>
#include <limits>
#include <muster/muster.hpp>

#include "worker/backend_instance.hpp"

namespace {

using namespace muster;

std::string settings() {
  int flushing_threads = 0;
  int deaf_threads = 0;
#pragma omp parallel reduction(+ : flushing_threads, deaf_threads)
  {
    const volatile float smallest = std::numeric_limits<float>::min();
    if (smallest / 2 == 0) ++flushing_threads;
    sigset_t blocked;
    ::pthread_sigmask(SIG_BLOCK, nullptr, &blocked);
    deaf_threads += ::sigismember(&blocked, SIGTERM);
  }
  MPI_Errhandler handler = MPI_ERRHANDLER_NULL;
  MPI_Comm_get_errhandler(MPI_COMM_WORLD, &handler);
  const char* errors = handler == MPI_ERRORS_ARE_FATAL ? "are fatal" : "return";
  return cat(omp_get_max_threads(), " threads, ", flushing_threads, " flush, ", deaf_threads, " deaf; errors ", errors);
}

void use_backend() {
  constexpr backend::DenseShape shape{256, 256, 256};
  Worker worker;
  Device device = worker.open_device(DeviceChoice::cpu);
  const auto x = device.allocate<float>(std::size_t{1} * shape.rows * shape.inputs);
  const auto y = device.allocate<float>(x.size());
  backend_of(device).call(&backend::Table::dense_forward, shape, x.data(), x.data(), x.data(), y.data(), true);
  device.all_reduce(y.data(), y.size());
}

}  // namespace

int main() try {
  int provided = 0;
  MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &provided);
  omp_set_num_threads(3);
  std::cout << "before: " << settings() << '\n';
  use_backend();
  std::cout << "after: " << settings() << '\n';
  MPI_Finalize();
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
