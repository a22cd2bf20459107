#pragma once

#include "muster/plugin.hpp"

namespace muster::sagemaker {

/// What SageMaker writes to /opt/ml/input/config.
struct TrainingFiles {
  /// Throws an input error that names the file.
  explicit TrainingFiles(const kit::Host& host);

  /// /opt/ml, unless SAGEMAKER_BASE_DIR moves it, as it does for the training toolkit.
  static std::string base_folder(const kit::Host& host);

  std::string base;
  std::string model_folder;
  std::string data_folder;  // for other outputs
  Json resources;
  Json channels;
  Json hyperparameters;  // the user's, sorted, each parsed if it is JSON
  Json reserved;         // those that begin with sagemaker_
  Strings hosts;         // in SageMaker's order, where algo-10 precedes algo-2
  Strings trainers;      // on a mixed cluster, those of the groups that train
};

/// The hyperparameters as arguments. `booleans` is value (--x False), flag (--x or nothing) or negated (--x or --no-x).
Strings to_arguments(const Json& hyperparameters, const std::string& booleans);

/// The SM_* variables that the training toolkit would give a script.
StringMap toolkit_variables(const kit::Host& host, const TrainingFiles& files, const Strings& arguments);

/// A string as it is, null as nothing, and the rest as JSON.
std::string plain_text(const Json& value);
/// In JSON's spelling, or in Python's, which a plain Estimator sends.
std::optional<bool> as_boolean(const Json& value);

}  // namespace muster::sagemaker
