// The YAML of command and sweep jobs.
#pragma once

#include "muster/plugin.hpp"

namespace muster::azureml {

bool recognises(const kit::Field& file);
kit::JobFile read_job(const kit::Field& file, const kit::Rehearsal& rehearsal);

/// What a placeholder in the command stands for.
struct Binding {
  std::optional<std::string> value;  // nothing for an optional input that is not given
  bool is_path = false;
};
using Bindings = std::map<std::string, Binding>;  // by names such as inputs.data

/// The line that bash gets: `command` with its ${{...}} and $[[...]] resolved.
std::string resolve_command(const kit::Field& command, const Bindings& bindings);

/// Reports each `${inputs.x}` or `{{inputs.x}}`, which is what a Python f-string makes of a placeholder.
void check_braces(const kit::Field& text);

/// A literal as the SDK sends it, which is by Python's str().
std::string python_text(const kit::Field& literal);

kit::Tuning read_sweep(const kit::Field& file);

/// The GPUs of a VM size, or 0 if it has none or is not known.
int count_gpus(const kit::Field& size);

}  // namespace muster::azureml
