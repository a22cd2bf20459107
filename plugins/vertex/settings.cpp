#include "settings.hpp"

namespace muster::vertex {
namespace {

using kit::Field;

void check_boolean(const Field& value) {
  const bool is_boolean = value.json().kind() == Json::Kind::boolean || !value;
  if (!is_boolean && value.json().text() != "true" && value.json().text() != "false")
    value.error_in_cloud_only("is neither true nor false", "write one of them");
}

// It is seconds with an s, as in 7200s. The Python SDK also takes {seconds: 7200}.
void check_duration(const Field& value) {
  if (value.json().is_object()) {
    value.allow("seconds nanos");
    return;
  }
  const std::string text = value.text();
  const bool is_seconds = text.ends_with('s') && parse_number(text.substr(0, text.size() - 1)) >= 0;
  if (value && !is_seconds)
    value.error_in_cloud_only("is " + excerpt(text), "write it in seconds with an s, as in 7200s");
}

// The SDK writes a choice as its number.
void check_choice(const Field& value, std::string_view choices) {
  if (value.json().kind() != Json::Kind::number) std::ignore = value.one_of(choices);
}

void check_scheduling(const Field& scheduling) {
  scheduling.allow("timeout restartJobOnWorkerRestart strategy disableRetries maxWaitDuration");
  for (const char* key : {"timeout", "maxWaitDuration"}) check_duration(scheduling[key]);
  for (const char* key : {"restartJobOnWorkerRestart", "disableRetries"}) check_boolean(scheduling[key]);
  check_choice(scheduling["strategy"], "STANDARD SPOT FLEX_START ON_DEMAND LOW_COST STRATEGY_UNSPECIFIED");
}

void check_mounts(const Field& list, const std::string& keys) {
  for (const Field& mount : list.items()) {
    mount.allow(keys);
    for (const std::string& key : split(keys, " ")) {
      if (!mount[key]) mount[key].error_in_cloud_only("is missing", "add it");
      mount[key].quoted_text();
    }
  }
}

}  // namespace

void check_settings(const Field& spec) {
  check_scheduling(spec["scheduling"]);
  for (const char* key : {"enableWebAccess", "enableDashboardAccess"}) check_boolean(spec[key]);
  for (const char* key :
       {"serviceAccount", "network", "tensorboard", "persistentResourceId", "experiment", "experimentRun"})
    spec[key].quoted_text();
  for (const char* key : {"reservedIpRanges", "models"}) std::ignore = spec[key].quoted_texts();
  spec["pscInterfaceConfig"].allow("networkAttachment dnsPeeringConfigs");
}

void check_hardware(const Field& pool) {
  const Field disk = pool["diskSpec"].allow("bootDiskType bootDiskSizeGb");
  disk["bootDiskSizeGb"].integer(1, 1);
  check_choice(disk["bootDiskType"], "pd-ssd pd-standard pd-balanced hyperdisk-balanced");
  check_mounts(pool["nfsMounts"], "server path mountPoint");
  check_mounts(pool["lustreMounts"], "instanceIp volumeHandle filesystem mountPoint");
  const Field reservation = pool["machineSpec"]["reservationAffinity"].allow("reservationAffinityType key values");
  check_choice(reservation["reservationAffinityType"],
               "NO_RESERVATION ANY_RESERVATION SPECIFIC_RESERVATION TYPE_UNSPECIFIED");
}

}  // namespace muster::vertex
