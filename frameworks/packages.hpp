// What one framework's checks need to know of another's packages.
#pragma once

#include "diagnose/checkup.hpp"

namespace muster::frameworks {

/// Each is "" if the framework is not installed.
std::string torch_version(const PythonInstall& python);
std::string tensorflow_version(const PythonInstall& python);

/// Whether the loader finds the MPI, NCCL and CUDA that Horovod and mpi4py need, and whether both use the same MPI.
void check_mpi_libraries(const CheckupInput& input, Checkup& checkup);

}  // namespace muster::frameworks
