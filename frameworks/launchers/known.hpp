// The launchers that Muster knows. Each is in the file of its name.
#pragma once

#include "diagnose/output_reading.hpp"
#include "launch/launcher.hpp"

namespace muster::frameworks {

Launcher torchrun_launcher(std::string name);
Launcher accelerate_launcher();
Launcher deepspeed_launcher();
Launcher fabric_launcher();

/// torchtune's `tune run` is a launcher only when it is given one of torchrun's flags. It is in torchrun.cpp.
std::optional<Launcher> tune_launcher(const Strings& arguments);

/// The other launchers either run torchrun's code, or name no rank.
std::vector<LaunchedFailure> read_torchrun_summary(const Strings& output);

/// The signal that killed one of DeepSpeed's workers, or 0.
int read_deepspeed_signal(const Strings& output, Exit launchers_exit);

/// torchrun takes each flag's default from a variable, such as PET_NNODES. These two set and remove the cluster there.
void set_torchrun_cluster(Environment& env, const LauncherCluster& cluster);
void unset_torchrun_cluster(Environment& env);

}  // namespace muster::frameworks
