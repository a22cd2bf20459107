// XGBoost itself reads no variables. These are Kubeflow's convention: the script passes them to XGBoost, and rank 0's
// script starts the tracker.
#include "frameworks/variables.hpp"

namespace muster::frameworks {
namespace {

constexpr const char* tracker_port = "tracker";

Plan xgboost_plan(const PlanInput& input) {
  Plan plan = common_plan(input);
  const Endpoint tracker = input.endpoint(input.roster.head(), tracker_port);
  for (Launch& launch : plan.launches) {
    launch.env["DMLC_TRACKER_URI"] = tracker.host;
    launch.env["DMLC_TRACKER_PORT"] = cat(tracker.port);
    launch.env["DMLC_TASK_ID"] = cat(launch.rank);
    launch.env["DMLC_NUM_WORKER"] = cat(input.roster.world_size());
  }
  return plan;
}

}  // namespace

Framework xgboost_framework() { return {.name = "xgboost", .ports = {tracker_port}, .plan = xgboost_plan}; }

}  // namespace muster::frameworks
