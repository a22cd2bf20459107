#pragma once

#include "muster/plugin.hpp"

namespace muster::sagemaker {

/// What SageMaker writes to /opt/ml/input/config. Its hosts are called algo-1, algo-2 and so on.
///
///     resourceconfig.json   {"current_host": "algo-2.invalid", "hosts": ["algo-1.invalid", "algo-2.invalid"]}
///     inputdataconfig.json  {"training": {"TrainingInputMode": "File"}}
///     hyperparameters.json  {"epochs": "3", "amp": "true", "sagemaker_program": "\"train.py\""}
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
  Strings trainers;      // all hosts, or on a heterogeneous cluster those of the groups that train
};

/// How a boolean hyperparameter is passed to the program.
enum class BooleanStyle : std::uint8_t {
  value,    // --amp True, or --amp False
  flag,     // --amp, or nothing
  negated,  // --amp, or --no-amp
};

inline std::string option_for(const std::string& name) { return (name.size() > 1 ? "--" : "-") + name; }
Strings to_arguments(const Json& hyperparameters, BooleanStyle style);

/// The SM_* variables that the training toolkit would give a script.
StringMap toolkit_variables(const kit::Host& host, const TrainingFiles& files, const Strings& arguments);

/// A string as it is, null as nothing, and the rest as JSON.
std::string plain_text(const Json& value);
/// Reads JSON's true and false, and also Python's True and False, which a plain Estimator sends.
std::optional<bool> as_boolean(const Json& value);

}  // namespace muster::sagemaker
