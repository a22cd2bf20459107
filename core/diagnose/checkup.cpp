#include "diagnose/checkup.hpp"

namespace muster {

std::vector<std::int64_t> version_numbers(std::string_view version) {
  std::vector<std::int64_t> numbers;
  for (const std::string& part : split(version.substr(0, version.find_first_not_of("0123456789.")), "."))
    numbers.push_back(parse_integer(part).value_or(0));
  return numbers;
}

Checkup quick_checkup(const Patient& patient) {
  Checkup checkup;
  if (const auto& python = patient.python) {
    checkup.versions = {{"python", python->version()},
                        {"torch", python->torch_version()},
                        {"tensorflow", python->tensorflow_version()},
                        {"nccl", python->distribution_version("nvidia_nccl_cu*")}};
    for (const char* name : {"horovod", "jax", "distributed", "mpi4py"})
      checkup.versions[name] = python->distribution_version(name);
    std::erase_if(checkup.versions, [](const auto& entry) { return entry.second.empty(); });
    check_horovod(patient, checkup);
    if (patient.needs_horovod) check_python_libraries(patient, checkup);
  }
  check_cuda(patient, checkup);
  check_machine(patient, checkup);
  return checkup;
}

Checkup full_checkup(const Patient& patient) {
  Checkup checkup = quick_checkup(patient);
  if (patient.python && !patient.needs_horovod) check_python_libraries(patient, checkup);
  check_own_libraries(patient, checkup);
  return checkup;
}

}  // namespace muster
