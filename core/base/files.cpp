#include "base/files.hpp"

#include <fcntl.h>
#include <fnmatch.h>

#include <array>
#include <functional>
#include <utility>

#include "base/fd.hpp"
#include "muster/error.hpp"

namespace muster {

std::optional<std::string> read_file(const fs::path& path, std::size_t limit) {
  // Non-blocking, so that a FIFO in a file's place cannot hang us.
  const Fd file(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  if (!file) return std::nullopt;
  std::string bytes;
  std::array<char, 16384> chunk{};
  while (bytes.size() <= limit) {
    const ssize_t count = ::read(file.get(), chunk.data(), chunk.size());
    if (count == 0) return bytes;
    if (count > 0) {
      bytes.append(chunk.data(), static_cast<std::size_t>(count));
    } else if (errno != EINTR) {
      break;
    }
  }
  return std::nullopt;
}

std::vector<fs::path> entries_like(const fs::path& folder, const std::string& pattern) {
  std::vector<fs::path> found;
  std::error_code absent;
  for (const auto& entry : fs::directory_iterator(folder, absent)) {
    if (::fnmatch(pattern.c_str(), entry.path().filename().c_str(), 0) == 0) found.push_back(entry.path());
  }
  std::ranges::sort(found);
  return found;
}

namespace {

// `next_piece` gives the bytes, and then an empty piece.
void write_in_mode(const fs::path& path, int mode, const std::function<std::string_view()>& next_piece) {
  const auto cannot_write = [&] { return failure("cannot write ", path.string(), ": ", errno_text()); };
  Fd file(::open(path.c_str(), O_WRONLY | O_CREAT | mode | O_CLOEXEC, 0666));
  if (!file) throw cannot_write();
  for (std::string_view bytes = next_piece(); !bytes.empty();) {
    const ssize_t count = ::write(file.get(), bytes.data(), bytes.size());
    if (count < 0 && errno != EINTR) throw cannot_write();
    if (count > 0) bytes.remove_prefix(static_cast<std::size_t>(count));
    if (bytes.empty()) bytes = next_piece();
  }
  if (::fsync(file.get()) != 0 && errno != EINVAL && errno != ENOTSUP) throw cannot_write();
  if (::close(file.release()) != 0) throw cannot_write();
}

}  // namespace

void write_file(const fs::path& path, std::string_view bytes) {
  write_in_mode(path, O_TRUNC, [&] { return std::exchange(bytes, {}); });
}

void append_to_file(const fs::path& path, std::string_view bytes) {
  write_in_mode(path, O_APPEND, [&] { return std::exchange(bytes, {}); });
}

void copy_contents(const fs::path& from, const fs::path& to) {
  const Fd original(::open(from.c_str(), O_RDONLY | O_CLOEXEC));
  std::string piece(std::size_t{1} << 20U, '\0');
  write_in_mode(to, O_TRUNC, [&] {
    const ssize_t count = TEMP_FAILURE_RETRY(::read(original.get(), piece.data(), piece.size()));
    if (count < 0) throw failure("cannot read ", from.string());
    return std::string_view(piece.data(), count);
  });
}

void replace_file(const fs::path& path, std::string_view bytes) {
  const fs::path draft = path.string() + ".part";
  std::error_code not_renamed;
  std::error_code ignored;
  try {
    write_file(draft, bytes);
  } catch (const Error&) {
    fs::remove(draft, ignored);
    throw;
  }
  fs::rename(draft, path, not_renamed);
  if (!not_renamed) return;
  write_file(path, bytes);
  fs::remove(draft, ignored);
}

void make_folder(const fs::path& path) {
  std::error_code error;
  fs::create_directories(path, error);
  if (!error && ::access(path.c_str(), W_OK) != 0) error.assign(errno, std::generic_category());
  if (error) throw input_error("cannot write to the folder ", path.string(), ": ", error.message());
}

}  // namespace muster
