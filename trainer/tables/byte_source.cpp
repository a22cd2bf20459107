#include "trainer/tables/byte_source.hpp"

#include <zlib.h>

#include <limits>

#include "base/fd.hpp"
#include "muster/error.hpp"

namespace muster::tables {

ByteSource::ByteSource(fs::path path) : path_(std::move(path)), file_(gzopen(path_.c_str(), "rbe"), gzclose) {
  if (!file_) throw input_error("cannot read ", path_.string(), ": ", errno_text());
  // zlib skips its buffer, and so a copy, for a read of at least twice this size. Ours are that large.
  constexpr unsigned buffer_bytes = 1U << 15U;
  gzbuffer(file_.get(), buffer_bytes);
}

bool ByteSource::gzipped() const { return gzdirect(file_.get()) == 0; }

std::uint64_t ByteSource::most_bytes() const {
  constexpr std::uint64_t best_compression = 1032;  // Deflate cannot shrink data by a larger factor.
  std::error_code no_size;
  const std::uint64_t on_disk = fs::file_size(path_, no_size);
  if (no_size) return std::numeric_limits<std::uint64_t>::max();
  return gzipped() ? on_disk * best_compression : on_disk;
}

std::size_t ByteSource::read(void* to, std::size_t count) {
  const std::size_t got = gzfread(to, 1, count, file_.get());
  int code = Z_OK;
  const std::string_view reason = gzerror(file_.get(), &code);
  if (got == count || code == Z_OK) return got;
  if (code == Z_BUF_ERROR) throw input_error(path_.string(), " is truncated: its gzip stream has no end mark");
  const std::string_view without_path = reason.substr(reason.rfind(':') + 1);  // zlib says "PATH: reason".
  if (code == Z_ERRNO) throw input_error(path_.string(), " cannot be read:", without_path);
  throw input_error(path_.string(), " is damaged:", without_path);
}

void ByteSource::seek(std::uint64_t position) {
  if (gzseek(file_.get(), static_cast<z_off_t>(position), SEEK_SET) < 0)
    throw input_error("cannot seek in ", path_.string());
}

}  // namespace muster::tables
