#include "trainer/loop/settings.hpp"

#include "base/format.hpp"
#include "trainer/features/dictionary.hpp"
#include "trainer/tables/table_files.hpp"

namespace muster::train {
namespace {

// Returns the local path of `uri`, or throws if it has none. `what` names it in the error.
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
  const Strings candidates = given.empty() ? usual : Strings{given};
  for (const std::string& name : candidates) {
    if (inputs.contains(name)) return inputs.at(name);
  }
  return given;
}

std::string first_nonempty(const Strings& choices) {
  for (const std::string& choice : choices) {
    if (!choice.empty()) return choice;
  }
  return "";
}

std::string spell(float value) { return significant(value, 7); }

// A network needs some thousands of steps however small its table is, and some passes however large.
struct Effort {
  int width = 0;  // of both hidden layers
  int steps = 0;
  int fewest_epochs = 0;
};

// Only many classes gain from wide layers. A few classes say little about each row, and are soon learnt by heart.
Effort effort_for(const Encoding& encoding, Recipe recipe) {
  constexpr int few_classes = 4;
  if (recipe == Recipe::first) return {.width = 256, .steps = 6000, .fewest_epochs = 20};
  if (encoding.is_regression()) return {.width = 128, .steps = 8000, .fewest_epochs = 12};
  if (encoding.outputs() <= few_classes) return {.width = 128, .steps = 4000, .fewest_epochs = 12};
  return {.width = 256, .steps = 8000, .fewest_epochs = 12};
}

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
  if (data.model == ModelKind::tabular) values["--model"] = "tabular";
  if (data.recipe != Recipe::first) values["recipe"] = cat(static_cast<int>(data.recipe));
  std::visit(
      [&](const auto& chosen) {
        values["--learning-rate"] = spell(chosen.learning_rate);
        values["--weight-decay"] = spell(chosen.weight_decay);
      },
      schedule.optimizer);
  return values;
}

Defaults Defaults::of(const StringMap& saved, const fs::path& data) {
  if (saved.empty()) return {.model = tables::is_idx(data) ? ModelKind::mlp : ModelKind::tabular};
  return {.model = saved.contains("--model") ? ModelKind::tabular : ModelKind::mlp,
          .recipe = saved.contains("recipe") ? Recipe::second : Recipe::first};
}

Settings default_settings(Defaults defaults) {
  Settings settings{.data = {.model = defaults.model, .recipe = defaults.recipe}};
  if (defaults.model == ModelKind::mlp) return settings;
  settings.data.max_categories = Dictionary::capacity;
  settings.schedule.optimizer = AdamW{.learning_rate = 0.01F, .beta2 = 0.95F, .weight_decay = 0.1F};
  settings.schedule.cosine = true;
  settings.open = {.hidden = true, .epochs = true, .warmup_steps = true, .patience = true};
  if (defaults.recipe != Recipe::first) settings.batch_size = 128;
  return settings;
}

Settings fitted_to(const Dataset& dataset, Settings settings) {
  constexpr int most_epochs = 200;
  constexpr double share_of_warmup = 0.1;
  const int steps = dataset.lanes.steps_per_epoch();
  const Effort effort = effort_for(dataset.encoding, settings.data.recipe);
  if (settings.open.hidden) settings.hidden = {effort.width, effort.width};
  if (settings.open.epochs) settings.epochs = std::clamp(effort.steps / steps, effort.fewest_epochs, most_epochs);
  if (settings.open.warmup_steps)
    settings.schedule.warmup_steps = std::llround(share_of_warmup * settings.epochs * steps);
  // The best epoch is kept, but the run is not cut short, since most is gained while the rate falls.
  if (settings.open.patience) settings.patience = settings.epochs;
  return settings;
}

Settings with_real_paths(Settings settings, const Topology& topology) {
  const StringMap& inputs = topology.inputs;
  const Habits& habits = topology.habits;
  DataOptions& data = settings.data;

  // The platform's validation input goes with its training input, and not with data that the user has named.
  if (data.data.empty()) data.validation = input_path(data.validation, {"validation"}, inputs);
  const std::string only_input = inputs.size() == 1 ? inputs.begin()->first : "";
  const std::string data_uri = input_path(data.data, {"training", "train", "data", only_input}, inputs);
  data.data = mounted("--data", data_uri, habits);
  const std::string validation_uri = input_path(data.validation, {}, inputs);
  data.validation = mounted("--validation", validation_uri, habits);
  if (data.data.empty()) throw usage_error("--data is missing; expected a table, a folder or a wildcard");

  const std::string output_uri = first_nonempty({settings.output, topology.dirs.model, "outputs"});
  settings.output = mounted("the output folder (--output)", output_uri, habits);
  const std::string checkpoint_uri =
      first_nonempty({settings.checkpoint_dir, topology.dirs.checkpoint, settings.output + "/checkpoints"});
  settings.checkpoint_dir = mounted("the checkpoint folder (--checkpoint-dir)", checkpoint_uri, habits);
  return settings;
}

}  // namespace muster::train
