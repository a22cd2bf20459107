#include "trainer/loop/settings.hpp"

#include "base/format.hpp"

namespace muster::train {
namespace {

std::string mounted(std::string_view what, const std::string& uri, const Habits& habits) {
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

// `given` may name one of the platform's inputs. If it is empty, the first of the `usual` ones will do.
std::string input_path(const std::string& given, const Strings& usual, const StringMap& inputs) {
  for (const std::string& name : given.empty() ? usual : Strings{given}) {
    if (inputs.contains(name)) return inputs.at(name);
  }
  return given;
}

std::string spell(float value) { return significant(value, 7); }

}  // namespace

StringMap Settings::identity() const {
  StringMap values = {{"--hidden", join(hidden, ",")},
                      {"--epochs", cat(epochs)},
                      {"--batch-size", cat(batch_size)},
                      {"--optimizer", schedule.rule().is_sgd ? "sgd" : "adamw"},
                      {"--momentum", spell(schedule.rule().beta1)},
                      {"--warmup-steps", cat(schedule.warmup_steps)},
                      {"--schedule", schedule.cosine ? "cosine" : "constant"},
                      {"--patience", cat(patience)},
                      {"--seed", cat(seed)}};
  std::visit(
      [&](const auto& chosen) {
        values.insert(
            {{"--learning-rate", spell(chosen.learning_rate)}, {"--weight-decay", spell(chosen.weight_decay)}});
      },
      schedule.optimizer);
  return values;
}

Settings with_real_paths(Settings settings, const Topology& topology) {
  const auto first_of = [](const Strings& choices) { return *std::ranges::find_if_not(choices, &std::string::empty); };
  const auto& [inputs, habits] = std::tie(topology.inputs, topology.habits);
  DataOptions& data = settings.data;
  if (data.data.empty()) data.validation = input_path(data.validation, {"validation"}, inputs);
  data.data = mounted(
      "--data",
      input_path(data.data, {"training", "train", "data", inputs.size() == 1 ? inputs.begin()->first : ""}, inputs),
      habits);
  data.validation = mounted("--validation", input_path(data.validation, {}, inputs), habits);
  if (data.data.empty()) throw usage_error("--data is missing; expected a table, a folder or a wildcard");
  settings.output =
      mounted("the output folder (--output)", first_of({settings.output, topology.dirs.model, "outputs"}), habits);
  settings.checkpoint_dir =
      mounted("the checkpoint folder (--checkpoint-dir)",
              first_of({settings.checkpoint_dir, topology.dirs.checkpoint, settings.output + "/checkpoints"}), habits);
  return settings;
}

}  // namespace muster::train
