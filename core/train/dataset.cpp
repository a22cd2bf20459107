#include "train/dataset.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include "muster/error.hpp"
#include "train/idx.hpp"

namespace muster::train {
namespace {

constexpr int most_classes = 65536;
constexpr int split_period = 10;
constexpr std::int32_t nowhere = -1;

std::string replaced(std::string name, std::string_view from, std::string_view to) {
  const auto at = name.rfind(from);
  return at == std::string::npos ? name : name.replace(at, from.size(), to);
}

std::string without_gz(const std::string& name) {
  return name.ends_with(".gz") ? name.substr(0, name.size() - 3) : name;
}

// Of a file and its gzipped twin, the plain one.
std::optional<fs::path> existing(const fs::path& folder, const std::string& name) {
  std::error_code ignored;
  for (const fs::path& path : {folder / without_gz(name), folder / (without_gz(name) + ".gz")}) {
    if (fs::exists(path, ignored)) return path;
  }
  return std::nullopt;
}

fs::path find_training_images(const fs::path& data) {
  std::error_code error;
  if (!fs::is_directory(data, error)) {
    if (error) throw input_error("cannot read --data ", data.string(), ": ", error.message());
    return data;
  }
  std::set<std::string> names;
  for (const auto& entry : fs::directory_iterator(data, error)) {
    const std::string name = entry.path().filename();
    if (contains(name, "train") && contains(name, "images") && !name.starts_with('.')) names.insert(without_gz(name));
  }
  if (error) throw input_error("cannot read --data ", data.string(), ": ", error.message());
  if (names.empty())
    throw input_error(data.string(),
                      " has no training images; expected a file such as train-images-idx3-ubyte, gzipped or not");
  if (names.size() > 1)
    throw input_error(data.string(), " has several sets of training images; give --data one of ", join(names, ", "));
  return existing(data, *names.begin()).value_or(data / *names.begin());
}

std::string labels_name(const fs::path& images) {
  return replaced(replaced(replaced(images.filename(), "images", "labels"), "idx3", "idx1"), "idx2", "idx1");
}

// Images and their labels.
struct Pair {
  explicit Pair(const fs::path& path) : images(path) {
    if (!contains(path.filename().native(), "images")) {
      throw input_error(path.string(), " is not named as images are; expected a name such as train-images-idx3-ubyte");
    }
    const fs::path folder = path.parent_path();
    IdxReader reader(existing(folder, labels_name(path)).value_or(folder / labels_name(path)));
    if (reader.width() != 1 || reader.rows() != images.rows()) {
      throw input_error(reader.path().string(), " has ", reader.rows(), " rows of ", reader.width(),
                        " values; expected one label for each of the ", images.rows(), " rows of ",
                        path.filename().string());
    }
    for (int row = 0; row < reader.rows(); ++row) {
      float& label = labels.emplace_back();
      reader.read_row(&label);
      if (label < 0 || label >= most_classes || label != std::floor(label)) {
        throw input_error(reader.path().string(), ": row ", row, " is no class number; expected 0 to ",
                          most_classes - 1);
      }
    }
    labels_checksum = reader.checksum();
  }

  [[nodiscard]] int classes() const { return static_cast<int>(std::ranges::max(labels)) + 1; }
  [[nodiscard]] std::string fingerprint() const {
    return cat(images.rows(), 'x', images.width(), '-', images.checksum(), '-', labels_checksum);
  }

  IdxReader images;
  std::vector<float> labels;
  std::uint32_t labels_checksum = 0;
};

std::optional<Pair> open_test_pair(const Pair& training) {
  const fs::path& path = training.images.path();
  for (const char* prefix : {"t10k", "test", "val", "validation"}) {
    const auto found = existing(path.parent_path(), replaced(path.filename(), "train", prefix));
    if (!found || !contains(path.filename().native(), "train")) continue;
    Pair test(*found);
    if (test.images.width() != training.images.width() || test.images.holds_bytes() != training.images.holds_bytes()) {
      throw input_error(found->string(), " has rows of ", test.images.width(), " values; expected ",
                        training.images.width(), ", of the same type as in ", path.filename().string());
    }
    return test;
  }
  return std::nullopt;
}

// Puts each row where this rank keeps it, or skips it.
class Dealer {
 public:
  Dealer(Dataset& dataset, const Share& share)
      : dataset_(dataset), share_(share), slots_(dataset.lanes.rows(), nowhere) {
    const auto& own = dataset.lanes.own_rows();
    for (std::size_t slot = 0; slot < own.size(); ++slot) slots_[own[slot]] = static_cast<std::int32_t>(slot);
    resize(dataset.training, own.size());
  }

  void read_training_row(Pair& pair, int row) { read(pair, row, dataset_.training, slots_[training_rows_++]); }

  void read_held_out_row(Pair& pair, int row) {
    const bool own = dataset_.held_out_rows++ % share_.world_size == share_.rank;
    const std::size_t slot = dataset_.held_out.labels.size();
    if (own) resize(dataset_.held_out, slot + 1);
    read(pair, row, dataset_.held_out, own ? static_cast<std::int32_t>(slot) : nowhere);
  }

 private:
  void resize(Rows& rows, std::size_t count) const {
    try {
      rows.features.resize(count * dataset_.features);
      rows.labels.resize(count);
    } catch (const std::bad_alloc&) {
      throw input_error("this rank's share of --data, ", count, " rows of ", dataset_.features,
                        " values, does not fit in memory");
    }
  }

  void read(Pair& pair, int row, Rows& into, std::int32_t slot) const {
    if (slot == nowhere) return pair.images.read_row(nullptr);
    pair.images.read_row(&into.features[static_cast<std::size_t>(slot) * dataset_.features], dataset_.scale);
    into.labels[slot] = pair.labels[row];
  }

  Dataset& dataset_;
  const Share& share_;
  std::vector<std::int32_t> slots_;
  int training_rows_ = 0;
};

}  // namespace

Dataset load_idx_dataset(const fs::path& data, const Share& share) {
  Pair training(find_training_images(data));
  std::optional<Pair> test = open_test_pair(training);
  const int rows = training.images.rows();
  if (!test && rows < split_period)
    throw input_error(data.string(), " has no test files, and ", rows, " rows are too few to hold a tenth out");

  Dataset dataset{.features = training.images.width(),
                  .classes = std::max(training.classes(), test ? test->classes() : 0),
                  .scale = training.images.holds_bytes() ? 1.0F / 255 : 1,
                  .lanes = Lanes(test ? rows : rows - rows / split_period, share.batch_size, share.seed, share.rank,
                                 share.world_size),
                  .split_off = !test};
  if (dataset.classes < 2) throw input_error("every label in ", data.string(), " is 0; expected at least two classes");
  Dealer dealer(dataset, share);
  for (int row = 0; row < rows; ++row) {
    const bool held_out = !test && row % split_period == split_period - 1;
    held_out ? dealer.read_held_out_row(training, row) : dealer.read_training_row(training, row);
  }
  for (int row = 0; test && row < test->images.rows(); ++row) dealer.read_held_out_row(*test, row);
  dataset.fingerprint = training.fingerprint() + (test ? "+" + test->fingerprint() : "");
  return dataset;
}

}  // namespace muster::train
