// What the job files of Vertex AI and AI Platform have in common.
#pragma once

#include "google.hpp"

namespace muster::google {

/// Checks that a Compute Engine machine can have these accelerators, and returns its number of GPUs.
int count_gpus(const kit::Field& machine, const kit::Field& accelerator, const kit::Field& count);

/// `text` with each gs://BUCKET and /gcs/BUCKET moved into the folder that stands in for cloud storage.
std::string in_local_storage(std::string text, const kit::Rehearsal& rehearsal);

std::string without_trailing_slash(std::string uri);

/// Reads a metric's `goal`. Google's default is to maximize.
bool is_maximized(const kit::Field& goal);

/// A number between the `minValue` and `maxValue` of `range`, spread as `scale` says.
kit::Parameter read_range(std::string name, const kit::Field& range, const kit::Field& scale, bool is_integer);
kit::Parameter read_choice(std::string name, const kit::Field& values);

/// Fills in the algorithm, once the parameters are there. Google's default is Bayesian.
void read_algorithm(const kit::Field& algorithm, kit::Tuning& tuning);

/// Appends the file's `args` and then a trial's values, which a container gets as `--name=value` and a Python module as
/// `--name value`. An empty `command` means that only the image knows the program, and it stays empty.
void append_arguments(Strings& command, const Strings& args, const kit::Rehearsal& rehearsal, bool runs_module);

/// The start of a command line: the file's own `command`, else the entrypoint, else Python with the `module`.
Strings choose_program(Strings command, const std::string& module, const kit::Rehearsal& rehearsal, kit::JobFile& job);

}  // namespace muster::google
