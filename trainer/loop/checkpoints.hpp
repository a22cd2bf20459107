#pragma once

#include <functional>

#include "base/files.hpp"
#include "muster/json.hpp"
#include "muster/topology.hpp"
#include "trainer/model/parameters.hpp"

namespace muster::train {

/// The best epoch so far, which early stopping keeps.
struct BestEpoch {
  int epoch = 0;     // 0 before the first
  double error = 0;  // By the measure that chooses the best epoch.
  std::vector<float> parameters;
};

struct Checkpoint {
  TrainingState state;
  BestEpoch best;
};

/// A folder of checkpoints that is safe on a bucket mount, where a rename is not atomic and a write may fail as late
/// as at close. No file is renamed or written twice. A checkpoint is a data file under a new name, and a manifest with
/// that file's size and checksum, which is written last. It counts as complete only if the two agree.
///
/// load() goes from the newest to the oldest, and takes the first that is complete:
///
///   step 300    .safetensors              skipped: the job was killed before it wrote the manifest
///   step 200    .safetensors and .json    skipped if the data is cut short or its checksum is wrong
///   step 100    .safetensors and .json    loaded
///
/// The next save then keeps the new checkpoint and that of step 100, and removes the rest.
class Checkpoints {
 public:
  /// `settings` is all that a run must share with a checkpoint in order to resume from it.
  Checkpoints(fs::path folder, StringMap settings) : folder_(std::move(folder)), settings_(std::move(settings)) {}

  [[nodiscard]] const fs::path& folder() const { return folder_; }

  /// Those of the newest checkpoint in that folder that has a manifest. Without one there are none.
  static StringMap settings_in(const fs::path& folder);

  /// Returns the newest complete checkpoint, and calls `skipped` with a note on each newer one that is damaged.
  /// Throws an input error if the folder holds a checkpoint of other settings, or of another format version.
  [[nodiscard]] std::optional<Checkpoint> load(std::size_t parameters,
                                               const std::function<void(const std::string&)>& skipped);

  /// Writes a checkpoint, and then removes all others but the one before. If it throws, the earlier ones are untouched.
  void save(const Checkpoint& checkpoint);

  /// Removes the checkpoints, and the folder if nothing else is in it.
  void clear() const;

 private:
  [[nodiscard]] Strings names() const;
  void remove(const std::string& name) const;
  void refuse_if_foreign(const Json& manifest) const;

  fs::path folder_;
  StringMap settings_;
  std::string last_good_;
};

}  // namespace muster::train
