#include "trainer/loop/checkpoints.hpp"

#include <zlib.h>

#include <set>

#include "base/parse_json.hpp"
#include "base/random.hpp"
#include "trainer/model/safetensors.hpp"

namespace muster::train {
namespace {

constexpr int format_version = 1;
constexpr std::string_view name_prefix = "muster-step-";
constexpr const char* manifest_extension = ".json";
constexpr const char* data_extension = ".safetensors";

std::string checksum(std::string_view bytes) {
  return cat(crc32_z(0, reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size()));
}

// The step is padded with zeros so that names sort by step. The random part ensures that no file is written twice.
std::string new_name(std::int64_t step) {
  constexpr std::size_t digits = 15;
  const std::string number = cat(step);
  return cat(name_prefix, std::string(digits - number.size(), '0'), number, '-', random_number() >> 32U);
}

// A manifest, such as muster-step-000000000000200-3141592653.json, looks like this:
//
//   {"format_version": 1, "step": 200, "best_epoch": 0, "best_loss": 0, "bytes": 6430104, "crc32": "2914120337",
//    "settings": {"--batch-size": "256", "--epochs": "3", "--hidden": "512,256", ..., "data": "9000+1000-8731..."}}
Json read_manifest(const fs::path& path) {
  const auto text = read_file(path);
  if (!text) throw input_error("it has no manifest");
  Json manifest = parse_json(*text);
  if (!manifest.has("format_version")) throw input_error("its manifest has no format_version");
  return manifest;
}

Checkpoint read_state(const fs::path& path, const Json& manifest, std::size_t parameters) {
  const std::int64_t size = parse_integer(manifest["bytes"].text()).value_or(0);
  const std::string bytes = read_file(path, size).value_or("");
  if (std::ssize(bytes) != size || checksum(bytes) != manifest["crc32"].text())
    throw input_error("its data does not match its manifest");
  auto tensors = decode_safetensors(bytes).tensors;
  TrainingState state{.step = parse_integer(manifest["step"].text()).value_or(-1),
                      .parameters = std::move(tensors["parameters"]),
                      .mean = std::move(tensors["mean"]),
                      .variance = std::move(tensors["variance"])};
  BestEpoch best{.epoch = static_cast<int>(parse_integer(manifest["best_epoch"].text()).value_or(0)),
                 .error = parse_number(manifest["best_loss"].text()).value_or(0),
                 .parameters = std::move(tensors["best"])};
  const bool state_fits =
      state.parameters.size() == parameters && state.mean.size() == parameters && state.variance.size() == parameters;
  const std::size_t best_parameters = best.epoch == 0 ? 0 : parameters;
  if (state.step < 0 || !state_fits || best.parameters.size() != best_parameters) {
    throw input_error("it is not of this model");
  }
  return {std::move(state), std::move(best)};
}

}  // namespace

// The names of all checkpoints, complete or not, without an extension and with the newest first.
Strings Checkpoints::names() const {
  std::set<std::string, std::greater<>> found;
  std::error_code absent;
  for (const auto& entry : fs::directory_iterator(folder_, absent)) {
    const std::string stem = entry.path().stem();
    if (stem.starts_with(name_prefix)) found.insert(stem);
  }
  return {found.begin(), found.end()};
}

StringMap Checkpoints::settings_in(const fs::path& folder) {
  for (const std::string& name : Checkpoints(folder, {}).names()) {
    try {
      const Json manifest = read_manifest(folder / (name + manifest_extension));
      StringMap settings;
      for (const Json& setting : manifest["settings"].items()) settings[setting.key()] = setting.text();
      return settings;
    } catch (const Error&) {
      continue;  // load() says what is wrong with it.
    }
  }
  return {};
}

void Checkpoints::refuse_if_foreign(const Json& manifest) const {
  Strings differences;
  if (manifest["format_version"].text() != cat(format_version)) {
    differences.push_back(cat("its format version is ", excerpt(manifest["format_version"].text()),
                              ", and this Muster reads ", format_version));
  }
  for (const auto& [name, value] : settings_) {
    const std::string& saved = manifest["settings"][name].text();
    if (saved == value) continue;
    if (name == "data") {
      differences.emplace_back("its data differs");  // The fingerprints would mean nothing to the user.
    } else {
      differences.push_back(cat("its ", name, " is ", excerpt(saved), ", not ", excerpt(value)));
    }
  }
  if (differences.empty()) return;
  throw input_error(folder_.string(), " holds a checkpoint of another run: ", join(differences, "; "),
                    ". Use its settings to resume it, or remove it, or choose another --checkpoint-dir");
}

std::optional<Checkpoint> Checkpoints::load(std::size_t parameters,
                                            const std::function<void(const std::string&)>& skipped) {
  std::optional<Checkpoint> newest;
  for (const std::string& name : names()) {
    const auto report = [&](const Error& error) {
      skipped(cat("skipping the incomplete checkpoint ", name, ": ", error.what()));
    };
    Json manifest;
    try {
      manifest = read_manifest(folder_ / (name + manifest_extension));
    } catch (const Error& error) {
      if (!newest) report(error);
      continue;
    }
    // Older checkpoints are checked too, because the next save would remove them, and they may be another run's.
    refuse_if_foreign(manifest);
    if (newest) continue;
    try {
      newest = read_state(folder_ / (name + data_extension), manifest, parameters);
      last_good_ = name;
    } catch (const Error& error) {
      report(error);
    }
  }
  return newest;
}

void Checkpoints::save(const Checkpoint& checkpoint) {
  const auto& [state, best] = checkpoint;
  const std::vector<std::size_t> shape = {state.parameters.size()};
  const std::string bytes = encode_safetensors({{"parameters", shape, state.parameters},
                                                {"mean", shape, state.mean},
                                                {"variance", shape, state.variance},
                                                {"best", {best.parameters.size()}, best.parameters}},
                                               {});
  Json settings;
  for (const auto& [name, value] : settings_) settings.set(name, value);
  const Json manifest = Json::object({{"format_version", format_version},
                                      {"step", state.step},
                                      {"best_epoch", best.epoch},
                                      {"best_loss", best.error},
                                      {"bytes", bytes.size()},
                                      {"crc32", checksum(bytes)},
                                      {"settings", settings}});

  const std::string name = new_name(state.step);
  try {
    make_folder(folder_);
    write_file(folder_ / (name + data_extension), bytes);
    write_file(folder_ / (name + manifest_extension), manifest.dump(2) + '\n');
  } catch (const Error& error) {
    remove(name);
    throw failure("cannot save a checkpoint: ", error.what(), last_good_.empty() ? "" : "; the previous one is kept");
  }
  for (const std::string& other : names()) {
    if (other != name && other != last_good_) remove(other);
  }
  last_good_ = name;
}

// The manifest goes first, so that an interruption never leaves one without its data.
void Checkpoints::remove(const std::string& name) const {
  std::error_code ignored;
  for (const char* extension : {manifest_extension, data_extension}) fs::remove(folder_ / (name + extension), ignored);
}

void Checkpoints::clear() const {
  for (const std::string& name : names()) remove(name);
  ::rmdir(folder_.c_str());
}

}  // namespace muster::train
