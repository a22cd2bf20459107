#include "trainer/tables/duckdb.hpp"

#include <fcntl.h>
#include <sys/wait.h>

#include <csignal>

#include "base/library.hpp"
#include "muster/error.hpp"
#include "process/capture.hpp"

namespace muster::tables {
namespace {

// DuckDB would take a wildcard for one, and a relative path such as s3://a for a URL.
std::string as_pattern(const fs::path& file) {
  std::string pattern;
  for (const char letter : fs::absolute(file).string()) {
    const bool is_wildcard = letter == '*' || letter == '?' || letter == '[';
    pattern += is_wildcard ? cat('[', letter, ']') : cat(letter);
  }
  return pattern;
}

// It starts no thread, writes no file, and never fetches an extension from the network. The file's name comes in a
// variable, so that it is no part of a statement.
Spawned start_duckdb(const fs::path& file, const Strings& queries) {
  const std::optional<fs::path> program = find_duckdb(current_environment());
  if (!program)
    throw input_error("Parquet needs DuckDB; `pip install duckdb-cli` brings it, as does muster-run[train]");
  std::string script =
      "SET threads = 1; SET temp_directory = ''; SET autoinstall_known_extensions = false;"
      "SET autoload_known_extensions = false;"
      "CREATE VIEW file AS FROM read_parquet(getenv('FILE'), hive_partitioning = false);";
  for (const std::string& query : queries)
    script += cat("COPY (", query, ") TO '/dev/stdout' (FORMAT csv, HEADER false);");
  return spawn({.argv = {*program, "-init", "/dev/null", "-batch", "-bail", "-c", script},
                .env = {{"FILE", as_pattern(file)}, {"TZ", "UTC"}}});
}

}  // namespace

DuckQueries::DuckQueries(const fs::path& file, const Strings& queries) : process_(start_duckdb(file, queries)) {
  ::fcntl(process_.out.get(), F_SETFL, 0);
}

DuckQueries::~DuckQueries() {
  if (has_exited_) return;
  ::kill(process_.pid, SIGKILL);
  await_exit();
}

Exit DuckQueries::await_exit() {
  int status = 0;
  TEMP_FAILURE_RETRY(::waitpid(process_.pid, &status, 0));
  has_exited_ = true;
  return Exit::from_wait_status(status);
}

bool DuckQueries::next() {
  while (!rest_.empty() || !has_exited_) {
    if (record_.take(rest_, ',', has_exited_) == Record::Result::whole) return true;
    if (has_exited_) throw input_error("DuckDB's output is no CSV");
    read_more();
  }
  return false;
}

void DuckQueries::read_more() {
  constexpr std::size_t chunk_bytes = 1 << 16;
  buffer_.erase(0, buffer_.size() - rest_.size());
  const std::size_t kept = buffer_.size();
  buffer_.resize(kept + chunk_bytes);
  const ssize_t count = TEMP_FAILURE_RETRY(::read(process_.out.get(), &buffer_[kept], chunk_bytes));
  buffer_.resize(kept + std::max<ssize_t>(count, 0));
  rest_ = buffer_;
  if (count > 0) return;
  const Exit exit = await_exit();
  if (exit.status() == 0) return;
  // The first line says what is wrong, and the others quote the statement.
  const Strings lines = split(read_until_closed(process_.err, 1s).value_or(""), "\n");
  throw input_error(lines.empty() ? "DuckDB " + exit.text() : lines.front());
}

}  // namespace muster::tables
