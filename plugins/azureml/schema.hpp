// The keys and the types that azure-ai-ml 1.35 accepts. `./dev clients` compares these checks with the SDK's own.
#pragma once

#include "muster/plugin.hpp"

namespace muster::azureml {

/// `type` is command, sweep or pipeline. A pipeline's steps are left to check_step_schema.
void check_job_schema(const kit::Field& job, const std::string& type);
void check_step_schema(const kit::Field& step, const std::string& type);
void check_component_schema(const kit::Field& component, const std::string& type);
void check_component_name(const kit::Field& name);
void check_step_name(const kit::Field& step);

}  // namespace muster::azureml
