// Loads IDX files that are named as MNIST's are, each gzipped or not:
//
//   train-images-idx3-ubyte    train-labels-idx1-ubyte    the training rows
//   t10k-images-idx3-ubyte     t10k-labels-idx1-ubyte     the held-out rows, if there are any
#include <set>

#include "muster/error.hpp"
#include "trainer/features/dataset.hpp"
#include "trainer/tables/array_reader.hpp"

namespace muster::train {
namespace {

constexpr int most_classes = 65536;

// Replaces the last occurrence, if there is one.
std::string replaced(std::string name, std::string_view from, std::string_view to) {
  const auto at = name.rfind(from);
  if (at != std::string::npos) name.replace(at, from.size(), to);
  return name;
}

std::string without_gz(const std::string& name) {
  return name.ends_with(".gz") ? name.substr(0, name.size() - 3) : name;
}

// Finds the file with or without .gz. If both are there, the plain one is taken, since it is faster to read.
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
  std::string name = replaced(images.filename(), "images", "labels");
  name = replaced(name, "idx3", "idx1");
  return replaced(name, "idx2", "idx1");
}

std::optional<fs::path> find_test_images(const fs::path& training) {
  if (!contains(training.filename().native(), "train")) return std::nullopt;
  for (const char* prefix : {"t10k", "test", "val", "validation"}) {
    auto found = existing(training.parent_path(), replaced(training.filename(), "train", prefix));
    if (found) return found;
  }
  return std::nullopt;
}

std::unique_ptr<tables::ArrayReader> open_labels(const fs::path& images, std::int64_t rows) {
  if (!contains(images.filename().native(), "images"))
    throw input_error(images.string(), " is not named as images are; expected a name such as train-images-idx3-ubyte");
  const fs::path folder = images.parent_path();
  const std::string name = labels_name(images);
  auto labels = tables::open_idx(existing(folder, name).value_or(folder / name));
  if (labels->layout().columns != 1 || labels->layout().rows != rows) {
    throw input_error(labels->place(), " has ", labels->layout().rows, " rows of ", labels->layout().columns,
                      " values; expected one label for each of the ", rows, " rows of ", images.filename().string());
  }
  return labels;
}

float scale_of(const tables::ArrayLayout& layout) { return layout.kind == 'u' ? 1.0F / 255 : 1; }

// Reads a file of images together with the file of their labels.
void read_pair(const fs::path& path, bool validation, RowSplitter& splitter, Dataset& dataset) {
  Encoding& encoding = dataset.encoding;
  const auto images = tables::open_idx(path);
  if (images->layout().columns != encoding.pixels || scale_of(images->layout()) != encoding.scale) {
    throw input_error(path.string(), " has rows of ", images->layout().columns, " values; expected ", encoding.pixels,
                      ", of the same type as in the training images");
  }
  const auto labels = open_labels(path, images->layout().rows);
  Strings& classes = *encoding.label.categories;

  while (labels->next()) {
    images->next();  // There are as many images as labels, and a truncated file throws.
    const double label = labels->number(0);
    if (label < 0 || label >= most_classes || label != std::floor(label))
      throw input_error(labels->place(), " is no class number; expected 0 to ", most_classes - 1);
    while (static_cast<double>(classes.size()) <= label) classes.push_back(cat(classes.size()));
    const std::span<float> values = splitter.place(validation).values;
    if (values.empty()) continue;
    images->copy_row(values.data(), encoding.scale);
    values.back() = static_cast<float>(label);
  }
  images->next();  // This throws if the file goes on after its last row.
  dataset.fingerprint +=
      cat(images->layout().rows, 'x', encoding.pixels, '-', images->checksum(), '-', labels->checksum(), '+');
}

}  // namespace

void read_idx_files(const DataOptions& options, const Share& share, Dataset& dataset) {
  if (!options.label.empty() || !options.drop.empty() || !options.categorical.empty() ||
      options.task == Task::regression)
    throw usage_error("--label, --drop, --categorical and --task are for tables, and ", options.data.string(),
                      " is IDX");
  const fs::path training = find_training_images(options.data);
  std::optional<fs::path> test = options.validation;
  if (options.validation.empty()) test = find_test_images(training);
  const tables::ArrayLayout layout = tables::open_idx(training)->layout();
  dataset.encoding = {
      .pixels = static_cast<int>(layout.columns), .scale = scale_of(layout), .label = {.categories = Strings{}}};
  RowSplitter splitter(dataset, share, test ? 0 : options.holdout);
  read_pair(training, /*validation=*/false, splitter, dataset);
  if (test) read_pair(*test, /*validation=*/true, splitter, dataset);
  dataset.fingerprint += cat(dataset.held_out_rows);
}

}  // namespace muster::train
