// What the placeholders in a command stand for.
#pragma once

#include "muster/plugin.hpp"

namespace muster::azureml {

struct Binding {
  std::optional<std::string> value;  // nothing for an optional input that is not given
  bool is_path = false;
  bool is_file = false;  // an output whose path is not a folder's
  Strings writers;       // the steps of the pipeline whose output it is
};
using Bindings = std::map<std::string, Binding>;  // by names such as inputs.data

/// One of a job's YAML files, as it is being read.
struct Origin {
  const kit::Rehearsal& rehearsal;
  kit::JobFile& whole;  // It collects the paths and the references of all the files.
  std::string folder;   // Relative paths start here.

  [[nodiscard]] bool is_rehearsed() const { return !rehearsal.storage.empty(); }
  /// A local path stays where it is, and anything in the cloud goes into the storage folder.
  [[nodiscard]] std::string local_path(const std::string& uri) const;
  /// Likewise, for what must be there before the job starts.
  [[nodiscard]] std::string existing_path(const kit::Field& uri) const;
};

bool is_in_cloud(std::string_view uri);
void check_name(const kit::Field& input_or_output);

/// Stands for a value that is not known until the job runs. To a shell it is a variable.
Binding value_to_come(const std::string& name);
Binding read_literal(const kit::Field& value);
/// A literal, or data at a path.
Binding read_input(const kit::Field& input, const Origin& origin);
/// An output without a path of its own goes into `folder`, under its name.
Binding read_output(const kit::Field& output, const Origin& origin, const std::string& folder);
/// Binds each parameter of a search space to the trial's value.
Bindings read_trial_values(const kit::Field& search_space, const kit::Rehearsal& rehearsal);

/// The line that bash gets: `command` with its ${{...}} and $[[...]] resolved.
std::string resolve_command(const kit::Field& command, const Bindings& bindings);

/// Reports each `${inputs.x}` or `{{inputs.x}}`, which is what a Python f-string makes of a placeholder.
void check_braces(const kit::Field& text);

/// Whether the SDK takes a scalar for text, as it does 1e-5 and 1.0e5.
bool is_python_text(const Json& scalar);
/// A literal as the SDK sends it, which is by Python's str().
std::string python_text(const kit::Field& literal);

}  // namespace muster::azureml
