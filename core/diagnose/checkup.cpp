#include "diagnose/checkup.hpp"

namespace muster {

std::vector<std::int64_t> version_numbers(std::string_view version) {
  std::vector<std::int64_t> numbers;
  for (const std::string& part : split(version.substr(0, version.find_first_not_of("0123456789.")), "."))
    numbers.push_back(parse_integer(part).value_or(0));
  return numbers;
}

Checkup run_checkup(const CheckupInput& input, const std::vector<PackageCheck>& package_checks) {
  Checkup checkup;
  if (input.python) {
    checkup.versions["python"] = input.python->version();
    checkup.versions["nccl"] = input.python->distribution_version("nvidia_nccl_cu*");
    for (const PackageCheck check : package_checks) check(input, checkup);
    std::erase_if(checkup.versions, [](const auto& entry) { return entry.second.empty(); });
  }
  check_gpus(input, checkup);
  check_machine(input, checkup);
  if (!input.is_thorough) return checkup;
  check_folders(input, checkup);
  check_own_libraries(input, checkup);
  return checkup;
}

}  // namespace muster
