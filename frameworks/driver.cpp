#include "frameworks/driver.hpp"

#include "frameworks/variables.hpp"

namespace muster::frameworks {

Launch driver_launch(const PlanInput& input) {
  Launch driver = common_plan(input).launches.front();
  driver.name = "driver";
  return driver;
}

std::optional<std::string> python_of_driver(const PlanInput& input) {
  const std::string& program = input.stage.command.front();
  return is_python(program) ? std::optional(program) : std::nullopt;
}

Launch service_beside(const Launch& driver, const PlanInput& input, std::string name) {
  Launch service{.kind = Launch::Kind::service, .name = std::move(name), .env = driver.env};
  // Python puts the script's folder on the driver's path. Its functions reach the services by their modules' names.
  const Strings& command = input.stage.command;
  const auto script = std::ranges::find_if(command, [](const std::string& word) { return word.ends_with(".py"); });
  if (script != command.end()) prepend_to_python_path(service.env, fs::absolute(*script).parent_path());
  return service;
}

}  // namespace muster::frameworks
