// What the frameworks share that run the user's command once, as the driver of a cluster of services.
#pragma once

#include "plan/framework.hpp"

namespace muster::frameworks {

Launch driver_launch(const PlanInput& input);

/// The interpreter that the command begins with, if any. The services use it too, so that all have one installation.
std::optional<std::string> python_of_driver(const PlanInput& input);

/// A service that has the driver's variables, and can import the modules beside its script. It has no command yet.
Launch service_beside(const Launch& driver, const PlanInput& input, std::string name);

}  // namespace muster::frameworks
