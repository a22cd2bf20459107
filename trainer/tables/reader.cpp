#include "trainer/tables/reader.hpp"

#include <glob.h>

#include "muster/error.hpp"
#include "trainer/tables/array_reader.hpp"

namespace muster::tables {
namespace {

std::string extension_of(const fs::path& file) {
  return upper((upper(file.extension()) == ".GZ" ? file.stem() : file).extension());
}

bool is_table(const fs::path& file) {
  return std::ranges::count(Strings{".CSV", ".TSV", ".TAB", ".NPY"}, extension_of(file)) > 0;
}

// Spark and its kin leave files such as _SUCCESS and .crc beside the data.
std::vector<fs::path> visible_files(const fs::path& folder) {
  std::vector<fs::path> files;
  std::error_code unreadable;
  for (const auto& entry : fs::directory_iterator(folder, unreadable)) {
    if (entry.path().filename().native().find_first_of("._") != 0 && !entry.is_directory(unreadable))
      files.push_back(entry.path());
  }
  std::ranges::sort(files);
  return files;
}

std::vector<fs::path> matches(const fs::path& pattern) {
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

void Reader::set_names(Strings names) {
  names_ = std::move(names);
  has_header_ = true;
}

void Reader::number_columns(std::size_t count) {
  while (names_.size() < count) names_.push_back(cat(names_.size()));
}

std::optional<int> Reader::find(const std::string& name) const {
  const std::int64_t size = std::ssize(names_);
  const std::int64_t number = parse_integer(name).value_or(size);
  if (number >= 0 && number < size && names_[number] == name) return number;
  if (const auto exact = std::ranges::find(names_, name); exact != names_.end()) return exact - names_.begin();
  const std::string folded = upper(std::string(trim(name)));
  if (std::ranges::count(names_, folded, upper) == 1) return std::ranges::find(names_, folded, upper) - names_.begin();
  return number < 0 && number >= -size ? std::optional<int>(size + number) : std::nullopt;
}

int Reader::require(const std::string& name, std::string_view use) const {
  constexpr std::size_t most_shown = 30;
  if (const auto column = find(name)) return *column;
  Strings shown;
  for (std::size_t at = 0; at < std::min(names_.size(), most_shown); ++at) shown.push_back(excerpt(names_[at]));
  throw input_error(place(), ": there is no column ", excerpt(name), " for ", use, "; the columns are ",
                    join(shown, ", "), names_.size() > most_shown ? " and more" : "");
}

std::string Reader::where(int column) const {
  return has_header_ ? cat(place(), ": column ", column + 1, " (", excerpt(names_.at(column)), ')')
                     : cat(place(), ": the column ", excerpt(names_.at(column)));
}

bool is_idx(const fs::path& path) {
  if (std::error_code ignored; fs::is_directory(path, ignored)) {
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
  std::vector<fs::path> files = matches(path);
  if (files.empty()) throw input_error("cannot read ", option, ' ', path.string(), ": ", error.message());
  return files;
}

}  // namespace muster::tables
