#include "trainer/tables/table_files.hpp"

#include <glob.h>

#include "muster/error.hpp"
#include "trainer/tables/array_reader.hpp"

namespace muster::tables {
namespace {

// Both a.csv and a.csv.gz give ".CSV".
std::string extension_of(const fs::path& file) {
  const bool is_gzipped = upper(file.extension()) == ".GZ";
  const fs::path unpacked = is_gzipped ? file.stem() : file;
  return upper(unpacked.extension());
}

bool is_table(const fs::path& file) {
  return std::ranges::count(Strings{".CSV", ".TSV", ".TAB", ".NPY"}, extension_of(file)) > 0;
}

// Spark and its kin leave files such as _SUCCESS and .crc beside the data.
std::vector<fs::path> visible_files(const fs::path& folder) {
  std::vector<fs::path> files;
  std::error_code unreadable;
  for (const auto& entry : fs::directory_iterator(folder, unreadable)) {
    const std::string name = entry.path().filename();
    const bool is_hidden = name.starts_with('.') || name.starts_with('_');
    if (!is_hidden && !entry.is_directory(unreadable)) files.push_back(entry.path());
  }
  std::ranges::sort(files);
  return files;
}

std::vector<fs::path> wildcard_matches(const fs::path& pattern) {
  glob_t found{};
  ::glob(pattern.c_str(), GLOB_NOSORT, nullptr, &found);  // NOLINT(concurrency-mt-unsafe): that concerns only ~
  std::vector<fs::path> files(found.gl_pathv, found.gl_pathv + found.gl_pathc);
  ::globfree(&found);
  std::ranges::sort(files);
  return files;
}

std::vector<fs::path> tables_in(const fs::path& folder, std::string_view option) {
  std::vector<fs::path> files = visible_files(folder);
  std::erase_if(files, [](const fs::path& file) { return !is_table(file); });
  if (files.empty())
    throw input_error(folder.string(), " has no .csv, .tsv, .npy or IDX files; for other names give ", option,
                      " a wildcard");
  const auto has = [&](const char* word) {
    return std::ranges::any_of(files, [&](const fs::path& file) { return contains(upper(file.filename()), word); });
  };
  if (has("TRAIN") && (has("TEST") || has("VAL")))
    throw input_error(folder.string(), " seems to have both training and test files; give ", option,
                      " a file or a wildcard, so that they are not mixed");
  return files;
}

}  // namespace

bool is_idx(const fs::path& path) {
  std::error_code ignored;
  if (fs::is_directory(path, ignored)) {
    const auto files = visible_files(path);
    return std::ranges::none_of(files, is_table) && std::ranges::any_of(files, is_idx);
  }
  const std::string name = path.filename();
  return !is_table(path) && (contains(name, "ubyte") || contains(name, "-idx") || contains(name, ".idx"));
}

std::unique_ptr<Reader> open_table(const fs::path& file, const ReadOptions& options) {
  if (is_idx(file)) return open_idx(file);
  if (extension_of(file) == ".NPY") return open_npy(file);
  return open_csv(file, options);
}

std::vector<fs::path> find_tables(const fs::path& path, std::string_view option) {
  std::error_code error;
  const fs::file_status status = fs::status(path, error);
  if (fs::is_directory(status)) return tables_in(path, option);
  if (fs::exists(status)) return {path};
  std::vector<fs::path> files = wildcard_matches(path);
  if (files.empty()) throw input_error("cannot read ", option, ' ', path.string(), ": ", error.message());
  return files;
}

}  // namespace muster::tables
