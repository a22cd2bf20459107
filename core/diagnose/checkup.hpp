// What can be learnt about an image and a machine without running a framework or starting a GPU's driver.
#pragma once

#include "diagnose/python_install.hpp"

namespace muster {

struct Finding {
  enum class Level : std::uint8_t {
    warning,
    error,
    fatal,  // an error that the job at hand is certain to meet
  };

  Level level = Level::warning;
  std::string check;  // a short name, for programs
  std::string problem;
  std::string cure;
};

struct Checkup {
  StringMap versions;  // of what every node should have alike
  StringMap facts;
  std::vector<Finding> findings;
};

/// The machine and the job that are examined.
struct CheckupInput {
  const Environment& env;
  const Topology& topology;
  std::optional<PythonInstall> python;
  int gpus = 0;
  bool wants_gpus = true;
  bool shares_memory = true;  // Several workers may run on this node.
  /// The framework that the job is certain to import with this Python, or "".
  std::string certain_framework;
  /// Also ask the loader about libraries, and wait for the folders, which takes too long for the start of every job.
  bool is_thorough = false;
};

/// A framework's look at its own packages. It is called only where there is a Python.
using PackageCheck = void (*)(const CheckupInput& input, Checkup& checkup);

Checkup run_checkup(const CheckupInput& input, const std::vector<PackageCheck>& package_checks);

/// Holds an installed package against the driver and the GPU. `cuda_version` is "" for a CPU build.
void check_cuda_build(const std::string& package, const std::string& cuda_version, const CheckupInput& input,
                      Checkup& checkup);

// The parts of run_checkup, a file each.
void check_gpus(const CheckupInput& input, Checkup& checkup);
void check_folders(const CheckupInput& input, Checkup& checkup);
void check_machine(const CheckupInput& input, Checkup& checkup);
void check_own_libraries(const CheckupInput& input, Checkup& checkup);

/// The numbers that a version begins with: 1.13.1+cu116 gives 1, 13, 1.
std::vector<std::int64_t> version_numbers(std::string_view version);

}  // namespace muster
