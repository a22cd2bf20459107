#pragma once

#include "base/time.hpp"
#include "muster/worker.hpp"
#include "trainer/features/dataset.hpp"
#include "trainer/loop/schedule.hpp"

namespace muster::train {

/// The settings that the user has left open, and that a tabular model chooses by the size of the table.
struct OpenSettings {
  bool hidden = false;
  bool epochs = false;
  bool warmup_steps = false;
  bool patience = false;
};

/// What decides the defaults of the settings.
struct Defaults {
  ModelKind model = ModelKind::tabular;
  Recipe recipe = Recipe::second;

  /// Those of the run that has saved these settings, as Settings::identity() gives them. Without any, it goes by the
  /// data.
  static Defaults of(const StringMap& saved, const fs::path& data);
  static auto fields(auto& self) { return std::tie(self.model, self.recipe); }
};

struct Settings {
  // Until with_real_paths() has resolved them, paths may be URIs, or empty for the platform's default. Those of the
  // data may also be the names of the platform's inputs.
  DataOptions data;
  std::string output;
  std::string checkpoint_dir;
  std::vector<int> hidden = {512, 256};
  int epochs = 3;
  int batch_size = 256;  // over all ranks
  Schedule schedule;     // Its total_steps is not known until the data is loaded.
  int patience = 0;      // epochs without a better held-out loss; 0 never stops early
  int seed = 0;
  DeviceChoice device = DeviceChoice::automatic;
  backend::Precision precision = backend::Precision::fp32;
  Duration checkpoint_every = 1min;
  OpenSettings open;

  /// The options that decide the result, apart from the data, by name. All ranks must agree on them, and so must a
  /// run and the checkpoint that it resumes from.
  [[nodiscard]] StringMap identity() const;
};

Settings default_settings(Defaults defaults);
/// `settings` with the open ones chosen.
Settings fitted_to(const Dataset& dataset, Settings settings);

/// `settings` with the platform's inputs, folders and mounts applied. Throws for a URI that is not mounted.
Settings with_real_paths(Settings settings, const Topology& topology);

}  // namespace muster::train
