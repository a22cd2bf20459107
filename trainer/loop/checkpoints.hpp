#pragma once

#include <functional>

#include "base/files.hpp"
#include "muster/json.hpp"
#include "muster/topology.hpp"
#include "trainer/model/network.hpp"

namespace muster::train {

/// For early stopping.
struct BestEpoch {
  int epoch = 0;  // 0 before the first
  double loss = 0;
  std::vector<float> parameters;
};

struct Checkpoint {
  TrainingState state;
  BestEpoch best;
};

/// A folder of checkpoints that is safe on a bucket mount, where renames are not atomic and errors come at close.
/// Each is a data file under a new name, and a manifest with its size and checksum that is written last.
class Checkpoints {
 public:
  /// `settings` is all that a run must share with a checkpoint in order to resume from it.
  Checkpoints(fs::path folder, StringMap settings) : folder_(std::move(folder)), settings_(std::move(settings)) {}

  [[nodiscard]] const fs::path& folder() const { return folder_; }

  /// The newest complete one. `skipped` hears of each newer one that is damaged.
  /// Throws an input error if the folder holds a checkpoint of other settings, or of a newer format.
  [[nodiscard]] std::optional<Checkpoint> load(std::size_t parameters,
                                               const std::function<void(const std::string&)>& skipped);

  /// Then removes all others but the one before. If it throws, the earlier ones are as they were.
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
