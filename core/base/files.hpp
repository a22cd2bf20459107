#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace muster {

namespace fs = std::filesystem;

/// A file's bytes, or nothing if it cannot be read or has more than `limit`.
std::optional<std::string> read_file(const fs::path& path, std::size_t limit = std::size_t{1} << 20U);

/// The entries of `folder` whose names fit the shell pattern, sorted.
std::vector<fs::path> entries_like(const fs::path& folder, const std::string& pattern);

/// Writes a file in one sequential pass. Throws if any step fails, close included: bucket mounts report errors there.
void write_file(const fs::path& path, std::string_view bytes);
void append_to_file(const fs::path& path, std::string_view bytes);
/// Unlike fs::copy it sets no permissions, which some bucket mounts refuse.
void copy_contents(const fs::path& from, const fs::path& to);
/// An earlier file of that name stays whole until the new one is, wherever renaming works.
void replace_file(const fs::path& path, std::string_view bytes);

/// Creates a folder and its parents. Throws an input error if that fails or the folder cannot be written to.
void make_folder(const fs::path& path);

}  // namespace muster
