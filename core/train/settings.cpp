#include "train/settings.hpp"

namespace muster::train {
namespace {

fs::path mounted(std::string_view what, const std::string& uri, const Habits& habits) {
  const std::string path = habits.locate(uri);
  bool usable = !contains(path, "://");
  // A mount that the platform should have made may be missing, and files would then go to the container's own disk.
  for (const auto& [prefix, folder] : habits.mounts) {
    std::error_code ignored;
    if (path.starts_with(folder) && !fs::is_directory(folder, ignored)) usable = false;
  }
  if (!usable) throw input_error(what, " is ", uri, ", which is not mounted here; expected a path on this machine");
  return path;
}

}  // namespace

Paths resolve_paths(const Settings& settings, const Topology& topology) {
  const auto first_of = [](const Strings& choices) { return *std::ranges::find_if_not(choices, &std::string::empty); };
  const std::string output = first_of({settings.output, topology.dirs.model, "outputs"});
  const std::string checkpoints =
      first_of({settings.checkpoint_dir, topology.dirs.checkpoint, topology.habits.locate(output) + "/checkpoints"});
  return {mounted("--data", settings.data, topology.habits),
          mounted("the output folder (--output)", output, topology.habits),
          mounted("the checkpoint folder (--checkpoint-dir)", checkpoints, topology.habits)};
}

}  // namespace muster::train
