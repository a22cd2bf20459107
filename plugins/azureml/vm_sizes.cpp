// How many GPUs Azure's VM sizes have.
#include "job_file.hpp"

namespace muster::azureml {

int count_gpus(const kit::Field& size) {
  static const std::map<int, std::string> sizes = {
      {1,
       "NC6 NC6S_V2 NC6S_V3 NC4AS_T4_V3 NC8AS_T4_V3 NC16AS_T4_V3 NC24ADS_A100_V4 NC40ADS_H100_V5 ND6S "
       "NV6ADS_A10_V5 NV12ADS_A10_V5 NV18ADS_A10_V5 NV36ADS_A10_V5 NV36ADMS_A10_V5"},
      {2, "NC12 NC12S_V2 NC12S_V3 NC48ADS_A100_V4 NC80ADIS_H100_V5 ND12S NV72ADS_A10_V5"},
      {4,
       "NC24 NC24R NC24S_V2 NC24RS_V2 NC24S_V3 NC24RS_V3 NC64AS_T4_V3 NC96ADS_A100_V4 ND24S ND24RS "
       "ND128ISR_NDR_GB200_V6"},
      {8, "ND40RS_V2 ND96ASR_V4 ND96AMSR_A100_V4 ND96IS_H100_V5 ND96ISR_H100_V5 ND96ISR_H200_V5 ND96ISR_MI300X_V5"}};
  constexpr std::string_view prefix = "STANDARD_";
  const std::string written = size.text();
  // Anything else is the name of an instance type that a Kubernetes cluster's owner made up.
  if (!upper(written).starts_with(prefix)) return 0;
  const std::string name = upper(written).substr(prefix.size());
  for (const auto& [gpus, names] : sizes) {
    if (std::ranges::count(split(names, " "), name) > 0) return gpus;
  }
  constexpr std::string_view families_without_gpus = "ABDEFGHLM";
  const bool is_cpu_size = name.find_first_of(families_without_gpus) == 0;
  if (!is_cpu_size)
    size.warn(cat("is ", excerpt(written), ", a machine type that Muster does not know"),
              "check its spelling; its GPUs are not checked");
  return 0;
}

}  // namespace muster::azureml
