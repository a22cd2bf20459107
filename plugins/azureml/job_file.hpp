// The YAML of command, sweep and pipeline jobs, and of their components.
#pragma once

#include "bindings.hpp"

namespace muster::azureml {

bool recognises(const kit::Field& file);
kit::JobFile read_job(const kit::Field& file, const kit::Rehearsal& rehearsal);

/// A job of one command. `program` has the command, and `settings` may overrule its resources, distribution and
/// variables, as a pipeline's step does.
kit::JobFile read_program(const kit::Field& program, const kit::Field& settings, const Bindings& bindings,
                          const Origin& origin);

/// Adds the steps of `pipeline`, which has `jobs` or names a component, to the origin's job.
void read_pipeline(const kit::Field& pipeline, const Bindings& bindings, const Origin& origin);

/// What a job of a type that Muster cannot run is called, such as "a Spark job", or else "".
std::string unchecked_type(const std::string& type);

bool is_component(const kit::Field& file);
/// For a component that is checked or rehearsed by itself.
Bindings bind_alone(const kit::Field& component, const Origin& origin);
/// The component's inputs: those that `step` has `given`, and the defaults of the others.
Bindings bind_inputs(const kit::Field& component, const kit::Field& step, const Bindings& given);

kit::Tuning read_sweep(const kit::Field& file);

/// The GPUs of a VM size, or 0 if it has none or is not known.
int count_gpus(const kit::Field& size);

}  // namespace muster::azureml
