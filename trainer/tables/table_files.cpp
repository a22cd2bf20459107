#include "trainer/tables/table_files.hpp"

#include <glob.h>

#include <fstream>
#include <functional>

#include "base/format.hpp"
#include "muster/error.hpp"
#include "trainer/tables/array_reader.hpp"
#include "trainer/tables/byte_source.hpp"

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

// BigQuery's exports have no extension. A pipe is not looked into, since that would take its first bytes away.
bool is_parquet(const fs::path& file) {
  std::error_code unreadable;
  if (!fs::is_regular_file(file, unreadable)) return false;
  if (upper(file.extension()) == ".PARQUET") return true;
  constexpr std::string_view magic = "PAR1\x15";
  std::string head(magic.size(), 0);
  std::ifstream(file, std::ios::binary).read(head.data(), std::ssize(head));
  return head == magic;
}

// Spark and its kin leave files such as _SUCCESS and .crc beside the data. A partition's name may begin like them.
std::vector<fs::path> visible_entries(const fs::path& folder) {
  std::vector<fs::path> entries;
  std::error_code unreadable;
  for (const auto& entry : fs::directory_iterator(folder, unreadable)) {
    const std::string name = entry.path().filename();
    const bool is_hidden = name.starts_with('.') || (name.starts_with('_') && !contains(name, "="));
    if (!is_hidden) entries.push_back(entry.path());
  }
  if (unreadable) throw input_error("cannot read the folder ", folder.string(), ": ", unreadable.message());
  std::ranges::sort(entries);
  return entries;
}

bool is_folder(const fs::path& path) {
  std::error_code unreadable;
  return fs::is_directory(path, unreadable);
}

bool is_table_file(const fs::path& path) { return is_table(path) && !is_folder(path); }

// Each folder such as year=2024 gives way to what is in it.
std::vector<fs::path> entries_with_partitions(const fs::path& folder, int depth) {
  constexpr int deepest = 32;  // Links can make a circle.
  std::vector<fs::path> entries;
  for (const fs::path& entry : visible_entries(folder)) {
    if (depth < deepest && contains(entry.filename().native(), "=") && is_folder(entry)) {
      std::ranges::move(entries_with_partitions(entry, depth + 1), std::back_inserter(entries));
    } else {
      entries.push_back(entry);
    }
  }
  return entries;
}

std::vector<fs::path> wildcard_matches(const fs::path& pattern) {
  glob_t found{};
  ::glob(pattern.c_str(), GLOB_NOSORT, nullptr, &found);  // NOLINT(concurrency-mt-unsafe): that concerns only ~
  std::vector<fs::path> files(found.gl_pathv, found.gl_pathv + found.gl_pathc);
  ::globfree(&found);
  std::ranges::sort(files);
  return files;
}

// Such as TRAIN, DATA and V for trainData_v2.
Strings words_of(std::string_view name) {
  std::string spaced;
  bool follows_small_letter = false;
  for (const char letter : name) {
    const bool is_capital = letter >= 'A' && letter <= 'Z';
    if (is_capital && follows_small_letter) spaced += ' ';
    follows_small_letter = letter >= 'a' && letter <= 'z';
    spaced += is_capital || follows_small_letter ? letter : ' ';
  }
  return split(upper(spaced), " ");
}

bool is_of_split(const TableFile& file, const Strings& splits) {
  Strings words = words_of(file.path.filename().native());
  for (const auto& [name, value] : file.partition) words.push_back(upper(value));
  const auto names = [](const std::string& word, const std::string& split) {
    return word == split || word == split + "SET" || word == split + "DATA";
  };
  return std::ranges::find_first_of(words, splits, names) != words.end();
}

void refuse_mixed_splits(const fs::path& folder, const std::vector<TableFile>& files, std::string_view option) {
  const auto is_for_training = [](const TableFile& file) { return is_of_split(file, {"TRAIN", "TRAINING"}); };
  const auto is_for_testing = [&](const TableFile& file) {
    return !is_for_training(file) && is_of_split(file, {"TEST", "TESTING", "EVAL", "VAL", "VALID", "VALIDATION"});
  };
  if (std::ranges::any_of(files, is_for_training) && std::ranges::any_of(files, is_for_testing))
    throw input_error(folder.string(), " seems to have both training and test files; give ", option,
                      " a file or a wildcard, so that they are not mixed");
}

// Spark and its kin write a part even for a task that has had no rows.
bool is_empty(const TableFile& file) {
  std::error_code unreadable;
  if (!fs::is_regular_file(file.path, unreadable)) return false;
  std::string head(8, 0);
  head.resize(ByteSource(file.path).read(head.data(), head.size()));
  return head.size() < 8 && head.find_first_not_of("\xEF\xBB\xBF\r\n") == std::string::npos;
}

TableFiles without_empty_parts(TableFiles found) {
  const auto empty = std::ranges::stable_partition(found.files, std::not_fn(is_empty));
  if (empty.empty() || empty.size() == found.files.size()) return found;
  found.notes.push_back(
      cat("skipped ", count_of(std::ssize(empty), "empty file"), ", such as ", empty.front().path.string()));
  found.files.erase(empty.begin(), empty.end());
  return found;
}

// The folders from the pattern's first wildcard on. Those before it are the same for all files, as in lr=0.1/data/*.
fs::path folders_from_wildcard(const fs::path& pattern, const fs::path& file) {
  fs::path fixed;
  for (const fs::path& part : pattern) {
    if (part.native().find_first_of("*?[") != std::string::npos) break;
    fixed /= part;
  }
  return fixed.empty() ? file.parent_path() : file.parent_path().lexically_relative(fixed);
}

// These formats keep the files of earlier versions, and only their logs say which are current.
void refuse_versioned_table(const fs::path& folder, std::string_view option) {
  for (const auto& [log, format] : {std::pair{"_delta_log", "Delta Lake"}, {".hoodie", "Hudi"}}) {
    if (is_folder(folder / log))
      throw input_error(folder.string(), " is a ", format,
                        " table, whose files may hold rows that have been replaced; ", "export it, or give ", option,
                        " a wildcard for the current files");
  }
}

// Tables of text at the top of a folder are all of its table, and so are any others unless it has Parquet files.
// Whatever else is there may well be the same rows in another form.
TableFiles tables_in(const fs::path& folder, std::string_view option) {
  std::vector<fs::path> entries = visible_entries(folder);
  const bool has_tables_on_top = std::ranges::any_of(entries, is_table_file);
  if (!has_tables_on_top) entries = entries_with_partitions(folder, 0);
  const bool takes_parquet = !has_tables_on_top && std::ranges::any_of(entries, is_parquet);
  if (takes_parquet) refuse_versioned_table(folder, option);
  TableFiles found;
  Strings skipped;
  for (const fs::path& entry : entries) {
    const fs::path within = entry.lexically_relative(folder);
    if (takes_parquet ? is_parquet(entry) : is_table_file(entry)) {
      found.files.push_back({entry, partition_of(within.parent_path())});
    } else {
      skipped.push_back(excerpt(within.string() + (is_folder(entry) ? "/" : "")));
    }
  }
  if (found.files.empty()) {
    throw input_error(folder.string(), " has no .csv, .tsv, .npy or IDX files and no Parquet",
                      skipped.empty() ? "" : ", only " + listed(skipped), "; for other names give ", option,
                      " a wildcard");
  }
  refuse_mixed_splits(folder, found.files, option);
  if (!skipped.empty())
    found.notes.push_back(
        cat("warning: skipped in ", folder.string(), ": ", listed(skipped), "; a wildcard can name them"));
  return found;
}

std::unique_ptr<Reader> open_file(const fs::path& file, const ReadOptions& options) {
  if (is_parquet(file)) return open_parquet(file, options);
  if (is_idx(file)) return open_idx(file);
  if (extension_of(file) == ".NPY") return open_npy(file);
  return open_csv(file, options);
}

// Programs differ in whether they write a whole number as -999 or as -999.0.
Strings with_twin_spellings(const Strings& missing) {
  Strings spellings = missing;
  for (const std::string& text : missing) {
    const bool has_fraction = text.ends_with(".0") || text.ends_with(",0");
    const std::string whole = has_fraction ? text.substr(0, text.size() - 2) : text;
    if (parse_integer(whole)) spellings.insert(spellings.end(), {whole, whole + ".0", whole + ",0"});
  }
  return spellings;
}

bool is_named_as_idx(const fs::path& file) {
  const std::string name = file.filename();
  const bool has_idx_name = contains(name, "ubyte") || contains(name, "-idx") || contains(name, ".idx");
  return has_idx_name && !is_table(file) && !is_folder(file) && !is_parquet(file);
}

}  // namespace

bool is_idx(const fs::path& path) {
  if (!is_folder(path)) return is_named_as_idx(path);
  const auto entries = visible_entries(path);
  return std::ranges::none_of(entries, is_table_file) && std::ranges::any_of(entries, is_named_as_idx);
}

std::unique_ptr<Reader> open_table(const TableFile& file, ReadOptions options) {
  options.missing = with_twin_spellings(options.missing);
  return with_partition(open_file(file.path, options), file.partition, options);
}

TableFiles find_tables(const fs::path& path, std::string_view option) {
  std::error_code error;
  const fs::file_status status = fs::status(path, error);
  if (fs::is_directory(status)) return without_empty_parts(tables_in(path, option));
  if (fs::exists(status)) return {{{path}}};
  TableFiles found;
  for (const fs::path& match : wildcard_matches(path)) {
    TableFiles within = is_folder(match) ? tables_in(match, option) : TableFiles{{{match}}};
    std::ranges::move(within.files, std::back_inserter(found.files));
    std::ranges::move(within.notes, std::back_inserter(found.notes));
  }
  for (TableFile& file : found.files)
    file.partition =
        partition_of(is_parquet(file.path) ? file.path.parent_path() : folders_from_wildcard(path, file.path));
  if (found.files.empty()) throw input_error("cannot read ", option, ' ', path.string(), ": ", error.message());
  return without_empty_parts(std::move(found));
}

}  // namespace muster::tables
