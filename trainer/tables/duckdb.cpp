#include "trainer/tables/duckdb.hpp"

#include <dlfcn.h>

#include "base/library.hpp"
#include "muster/error.hpp"

namespace muster::tables {
namespace {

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

void* duckdb_function(const char* name) {
  static void* const library = load_duckdb();
  void* const function = ::dlsym(library, name);
  if (function == nullptr) throw input_error("libduckdb.so has no ", name, "; Parquet needs DuckDB 0.10 or later");
  return function;
}

// The function duckdb_NAME of the loaded library, with the type that the header gives it.
#define MUSTER_DUCKDB(name) reinterpret_cast<decltype(&duckdb_##name)>(duckdb_function("duckdb_" #name))

// An empty place for DuckDB to put something, which is destroyed with it.
template <class Handle>
std::shared_ptr<Handle> place_for(void (*destroy)(Handle*)) {
  return {new Handle{}, [destroy](Handle* handle) {
            destroy(handle);
            delete handle;
          }};
}

// The first line says what is wrong, and the others quote the statement.
void throw_if_given(const char* error) {
  if (error == nullptr) return;
  const std::string_view text = error;
  throw input_error(text.substr(0, text.find('\n')));
}

// It is in memory, starts no thread, writes no file, and never fetches an extension from the network.
duckdb_database open_database() {
  const auto config = place_for(MUSTER_DUCKDB(destroy_config));
  MUSTER_DUCKDB(create_config)(config.get());
  for (const auto& [name, value] : {std::pair{"threads", "1"},
                                    {"temp_directory", ""},
                                    {"autoinstall_known_extensions", "false"},
                                    {"autoload_known_extensions", "false"}}) {
    if (MUSTER_DUCKDB(set_config)(*config, name, value) != DuckDBSuccess)
      throw input_error("DuckDB refuses its setting ", name);
  }
  duckdb_database database = nullptr;
  char* error = nullptr;
  MUSTER_DUCKDB(open_ext)(":memory:", &database, *config, &error);
  throw_if_given(error);
  return database;
}

}  // namespace

DuckQuery::DuckQuery(const std::string& statement, const std::string& argument)
    : connection_(place_for(MUSTER_DUCKDB(disconnect))),
      statement_(place_for(MUSTER_DUCKDB(destroy_prepare))),
      result_(place_for(MUSTER_DUCKDB(destroy_result))) {
  static auto* const database = open_database();
  if (MUSTER_DUCKDB(connect)(database, connection_.get()) != DuckDBSuccess) throw input_error("DuckDB cannot connect");
  MUSTER_DUCKDB(prepare)(*connection_, statement.c_str(), statement_.get());
  throw_if_given(MUSTER_DUCKDB(prepare_error)(*statement_));
  MUSTER_DUCKDB(bind_varchar)(*statement_, 1, argument.c_str());

  const auto pending = place_for(MUSTER_DUCKDB(destroy_pending));
  if (MUSTER_DUCKDB(pending_prepared_streaming)(*statement_, pending.get()) != DuckDBSuccess)
    throw_if_given(MUSTER_DUCKDB(pending_error)(*pending));
  if (MUSTER_DUCKDB(execute_pending)(*pending, result_.get()) == DuckDBSuccess) return;
  throw_if_given(MUSTER_DUCKDB(result_error)(result_.get()));
  throw input_error("DuckDB failed, and gave no reason");
}

bool DuckQuery::fetch_chunk() {
  vectors_.clear();
  rows_ = 0;
  chunk_ = place_for(MUSTER_DUCKDB(destroy_data_chunk));
  *chunk_ = MUSTER_DUCKDB(stream_fetch_chunk)(*result_);
  if (*chunk_ == nullptr) {
    throw_if_given(MUSTER_DUCKDB(result_error)(result_.get()));
    return false;
  }
  rows_ = MUSTER_DUCKDB(data_chunk_get_size)(*chunk_);
  const idx_t columns = MUSTER_DUCKDB(data_chunk_get_column_count)(*chunk_);
  for (idx_t column = 0; column < columns; ++column) {
    auto* const vector = MUSTER_DUCKDB(data_chunk_get_vector)(*chunk_, column);
    vectors_.push_back({MUSTER_DUCKDB(vector_get_data)(vector), MUSTER_DUCKDB(vector_get_validity)(vector)});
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

std::string_view DuckQuery::as_varchar(std::size_t column, std::size_t row) const {
  const auto& text = static_cast<const duckdb_string_t*>(vectors_[column].values)[row].value;
  const bool is_inlined = text.inlined.length <= sizeof text.inlined.inlined;
  return {is_inlined ? text.inlined.inlined : text.pointer.ptr, text.inlined.length};
}

}  // namespace muster::tables
