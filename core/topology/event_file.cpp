#include "topology/event_file.hpp"

#include "base/parse_json.hpp"
#include "muster/error.hpp"

namespace muster {

// Unlike append_to_file, it does not wait for the disk, since the event loop calls it.
void add_to_event_file(const std::string& files, const std::string& line) {
  for (const std::string& path : split(files, "\n")) {
    const Fd file(::open(path.c_str(), O_WRONLY | O_APPEND | O_NONBLOCK | O_CLOEXEC));
    if (file) std::ignore = ::write(file.get(), line.data(), line.size());
  }
}

std::vector<Json> EventFileReader::read() {
  std::array<char, 65536> piece;
  ssize_t length = 0;
  while ((length = ::read(file_.get(), piece.data(), piece.size())) > 0) unfinished_.append(piece.data(), length);
  const std::size_t finished = unfinished_.rfind('\n') + 1;
  if (finished == 0) return {};
  ::fallocate(file_.get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, ::lseek(file_.get(), 0, SEEK_CUR));

  std::vector<Json> events;
  for (const std::string& line : split(std::string_view(unfinished_).substr(0, finished), "\n")) {
    try {
      events.push_back(parse_json(line, line.size()));
    } catch (const Error&) {
      continue;  // A full disk has cut it short.
    }
  }
  unfinished_.erase(0, finished);
  return events;
}

}  // namespace muster
