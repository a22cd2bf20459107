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

struct Patient {
  const Environment& env;
  const Topology& topology;
  std::optional<PythonInstall> python;
  int gpus = 0;
  bool shares_memory = true;  // several workers may run on this node
  bool needs_horovod = false;
  bool wants_gpus = true;
};

/// The checks that take a few milliseconds at most.
Checkup quick_checkup(const Patient& patient);
/// Those, and whether the libraries that Horovod, mpi4py and Muster itself load are there.
Checkup full_checkup(const Patient& patient);

// The parts, a file each.
void check_horovod(const Patient& patient, Checkup& checkup);
void check_cuda(const Patient& patient, Checkup& checkup);
void check_python_libraries(const Patient& patient, Checkup& checkup);
void check_own_libraries(const Patient& patient, Checkup& checkup);
void check_machine(const Patient& patient, Checkup& checkup);

/// The numbers that a version begins with: 1.13.1+cu116 gives 1, 13, 1.
std::vector<std::int64_t> version_numbers(std::string_view version);

}  // namespace muster
