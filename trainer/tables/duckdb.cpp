// DuckDB keeps its C interface stable, so the few calls are declared here, and Muster builds without its header.
#include "trainer/tables/duckdb.hpp"

#include <dlfcn.h>

#include <cstring>

#include "base/library.hpp"
#include "muster/error.hpp"

namespace muster::tables {
namespace {

using Handle = void*;
constexpr int duck_success = 0;

void* load_duckdb() {
  constexpr const char* name = "libduckdb.so";
  const fs::path own_copy = library_folder() / name;
  std::error_code absent;
  void* library = ::dlopen(fs::exists(own_copy, absent) ? own_copy.c_str() : name, RTLD_NOW | RTLD_LOCAL);
  if (library != nullptr) return library;
  // NOLINTNEXTLINE(concurrency-mt-unsafe): glibc keeps the text for each thread
  throw input_error("Parquet needs DuckDB's library (", ::dlerror(), "); put ", name, " into ",
                    library_folder().string(), " or on LD_LIBRARY_PATH");
}

/// The arguments' types make up the function's, so they must be exactly those of duckdb.h.
template <class Return = void, class... Arguments>
Return call_duckdb(const char* name, Arguments... arguments) {
  static void* const library = load_duckdb();
  void* const function = ::dlsym(library, name);
  if (function == nullptr) throw input_error("libduckdb.so has no ", name, "; Parquet needs DuckDB 0.10 or later");
  return reinterpret_cast<Return (*)(Arguments...)>(function)(arguments...);
}

std::shared_ptr<void> owned(Handle handle, const char* destroyer) {
  return {handle, [destroyer](Handle doomed) { call_duckdb(destroyer, &doomed); }};
}

// The first line says what is wrong, and the others quote the statement.
void throw_if_given(const char* error) {
  if (error == nullptr) return;
  const std::string_view text = error;
  throw input_error(text.substr(0, text.find('\n')));
}

// It is in memory, starts no thread, writes no file, and never fetches an extension from the network.
Handle open_database() {
  Handle raw_config = nullptr;
  call_duckdb<int>("duckdb_create_config", &raw_config);
  const std::shared_ptr<void> config = owned(raw_config, "duckdb_destroy_config");
  for (const auto& [name, value] : {std::pair{"threads", "1"},
                                    {"temp_directory", ""},
                                    {"autoinstall_known_extensions", "false"},
                                    {"autoload_known_extensions", "false"}}) {
    if (call_duckdb<int>("duckdb_set_config", config.get(), name, value) != duck_success)
      throw input_error("DuckDB refuses its setting ", name);
  }
  Handle database = nullptr;
  char* error = nullptr;
  call_duckdb<int>("duckdb_open_ext", ":memory:", &database, config.get(), &error);
  throw_if_given(error);
  return database;
}

}  // namespace

DuckQuery::DuckQuery(const std::string& statement, const std::string& argument) {
  static void* const database = open_database();
  Handle handle = nullptr;
  if (call_duckdb<int>("duckdb_connect", database, &handle) != duck_success) throw input_error("DuckDB cannot connect");
  connection_ = owned(handle, "duckdb_disconnect");

  call_duckdb<int>("duckdb_prepare", connection_.get(), statement.c_str(), &handle);
  statement_ = owned(handle, "duckdb_destroy_prepare");
  throw_if_given(call_duckdb<const char*>("duckdb_prepare_error", statement_.get()));
  call_duckdb<int>("duckdb_bind_varchar", statement_.get(), std::uint64_t{1}, argument.c_str());

  const int begun = call_duckdb<int>("duckdb_pending_prepared_streaming", statement_.get(), &handle);
  const std::shared_ptr<void> pending = owned(handle, "duckdb_destroy_pending");
  if (begun != duck_success) throw_if_given(call_duckdb<const char*>("duckdb_pending_error", pending.get()));
  result_ = std::shared_ptr<Result>(new Result{}, [](Result* doomed) {
    call_duckdb("duckdb_destroy_result", doomed);
    delete doomed;
  });
  if (call_duckdb<int>("duckdb_execute_pending", pending.get(), result_.get()) == duck_success) return;
  throw_if_given(call_duckdb<const char*>("duckdb_result_error", result_.get()));
  throw input_error("DuckDB failed, and gave no reason");
}

bool DuckQuery::fetch_chunk() {
  vectors_.clear();
  rows_ = 0;
  auto* chunk = call_duckdb<Handle>("duckdb_stream_fetch_chunk", *result_);
  if (chunk == nullptr) {
    throw_if_given(call_duckdb<const char*>("duckdb_result_error", result_.get()));
    return false;
  }
  chunk_ = owned(chunk, "duckdb_destroy_data_chunk");
  rows_ = call_duckdb<std::uint64_t>("duckdb_data_chunk_get_size", chunk);
  const auto columns = call_duckdb<std::uint64_t>("duckdb_data_chunk_get_column_count", chunk);
  for (std::uint64_t column = 0; column < columns; ++column) {
    auto* vector = call_duckdb<Handle>("duckdb_data_chunk_get_vector", chunk, column);
    vectors_.push_back({call_duckdb<void*>("duckdb_vector_get_data", vector),
                        call_duckdb<std::uint64_t*>("duckdb_vector_get_validity", vector)});
  }
  return true;
}

bool DuckQuery::is_null(std::size_t column, std::size_t row) const {
  const std::uint64_t* validity = vectors_[column].validity;
  return validity != nullptr && ((validity[row / 64] >> (row % 64)) & 1U) == 0;
}

double DuckQuery::as_double(std::size_t column, std::size_t row) const {
  return static_cast<const double*>(vectors_[column].values)[row];
}

std::int64_t DuckQuery::as_bigint(std::size_t column, std::size_t row) const {
  return static_cast<const std::int64_t*>(vectors_[column].values)[row];
}

// A string is 16 bytes: its length in 4, and then up to 12 letters, or else the first 4 and a pointer to them all.
std::string_view DuckQuery::as_varchar(std::size_t column, std::size_t row) const {
  struct DuckString {
    std::uint32_t length;
    std::array<char, 12> letters;
  };
  const DuckString& text = static_cast<const DuckString*>(vectors_[column].values)[row];
  const char* letters = text.letters.data();
  if (text.length > text.letters.size()) std::memcpy(static_cast<void*>(&letters), &text.letters[4], sizeof letters);
  return {letters, text.length};
}

}  // namespace muster::tables
