#include "watch/python_process.hpp"

#include <fcntl.h>

#include <bit>
#include <boost/locale/encoding_utf.hpp>
#include <cstring>

#include "base/elf.hpp"
#include "base/format.hpp"
#include "process/process_tree.hpp"
#include "watch/line_tables.hpp"

namespace muster {
namespace {

// The process runs on while it is read, so any pointer may lead nowhere.
struct TornRead {};

// These are the same in every version.
constexpr std::uint64_t object_length = 16;
constexpr std::uint64_t bytes_content = 32;
constexpr std::uint64_t text_flags = 32;
constexpr std::uint64_t published_free_threading = 16;

template <class T>
T field(std::string_view structure, std::uint64_t offset) {
  if (offset + sizeof(T) > structure.size()) throw TornRead();
  T value;
  std::memcpy(&value, structure.data() + offset, sizeof value);
  return value;
}

// Python stores a text with one, two or four bytes for each code point.
template <class Unit>
std::string to_utf8(std::string_view bytes) {
  std::u32string points;
  for (std::size_t at = 0; at < bytes.size(); at += sizeof(Unit)) points += field<Unit>(bytes, at);
  return boost::locale::conv::utf_to_utf<char>(points);
}

struct MappedFile {
  std::string path;
  std::uint64_t address = 0;
};

// From lines such as "7f10a000-7f10b000 r--p 00000000 fe:00 1234   /usr/lib/libpython3.11.so.1.0".
std::vector<MappedFile> python_files_in(pid_t pid) {
  std::vector<MappedFile> files;
  for (const std::string& line : split(memory_map(pid), "\n")) {
    const std::size_t path_at = line.find('/');
    if (path_at == std::string::npos || !contains(line.substr(0, path_at), " 00000000 ")) continue;
    const std::string name = line.substr(line.rfind('/') + 1);
    if (name.starts_with("python") || name.starts_with("libpython"))
      files.push_back({line.substr(path_at), std::strtoull(line.c_str(), nullptr, 16)});
  }
  return files;
}

int minor_in_name(const std::string& path) {
  constexpr std::string_view stem = "python3.";
  const std::size_t at = path.rfind(stem);
  return at == std::string::npos ? 0 : static_cast<int>(std::strtol(path.c_str() + at + stem.size(), nullptr, 10));
}

// Before 3.11 only names tell the version. The copy in an environment is just `python`, beside a lib/python3.9.
int minor_by_names(pid_t pid, const fs::path& program) {
  if (const int minor = minor_in_name(program.filename())) return minor;
  const fs::path libraries = cat("/proc/", pid, "/root", program.parent_path().parent_path().native(), "/lib");
  const std::vector<fs::path> folders = entries_like(libraries, "python3.*");
  return folders.size() == 1 ? minor_in_name(folders.front()) : 0;
}

}  // namespace

std::optional<PythonProcess> PythonProcess::open(pid_t pid) {
  for (const MappedFile& file : python_files_in(pid)) {
    const auto symbols = exported_symbols(cat("/proc/", pid, "/root", file.path));
    if (!symbols.contains("_PyRuntime")) continue;
    PythonProcess process(Fd(::open(cat("/proc/", pid, "/mem").c_str(), O_RDONLY | O_CLOEXEC)),
                          file.address + symbols.at("_PyRuntime"));
    try {
      int minor = minor_by_names(pid, file.path);
      if (symbols.contains("Py_Version"))
        minor = static_cast<int>((process.word_at(file.address + symbols.at("Py_Version")) >> 16U) & 0xFFU);
      if (process.learn_layout(minor)) return process;
    } catch (const TornRead&) {
      break;
    }
  }
  return std::nullopt;
}

bool PythonProcess::learn_layout(int minor) {
  const auto* const known = std::ranges::find(python_layouts, minor, &PythonLayout::minor);
  if (known == python_layouts.end()) return false;
  layout_ = *known;
  if (!layout_.is_published) return true;
  if (word_at(runtime_ + published_free_threading) != 0) return false;
  for (std::uint64_t* offset :
       {&layout_.first_interpreter, &layout_.first_thread, &layout_.next_thread, &layout_.thread_frame, &layout_.caller,
        &layout_.code, &layout_.instruction, &layout_.owner, &layout_.file_name, &layout_.function_name,
        &layout_.first_line, &layout_.line_table, &layout_.bytecode})
    *offset = word_at(runtime_ + *offset);
  return true;
}

std::optional<Stack> PythonProcess::stack() {
  constexpr int tries = 4;
  for (int attempt = 0; attempt < tries; ++attempt) {
    try {
      const std::vector<std::uint64_t> all = threads();
      return all.empty() ? Stack{} : read_stack(all.front());
    } catch (const TornRead&) {
      continue;
    }
  }
  return std::nullopt;
}

std::vector<Stack> PythonProcess::other_stacks() {
  constexpr std::size_t most_read = 64;
  std::vector<Stack> stacks;
  try {
    const std::vector<std::uint64_t> all = threads();
    for (std::size_t at = 1; at < std::min(all.size(), most_read); ++at) stacks.push_back(read_stack(all[at]));
  } catch (const TornRead&) {
    return stacks;
  }
  return stacks;
}

// Of a deep stack both ends are kept: where the program is, and how it came there.
Stack PythonProcess::read_stack(std::uint64_t thread) {
  constexpr int deepest = 4096;
  constexpr std::ptrdiff_t kept_at_each_end = 40;
  constexpr std::uint8_t first_internal_owner = 3;  // Such a frame only marks a call from C.
  const std::uint64_t frame_size =
      std::max({layout_.caller, layout_.code, layout_.instruction, layout_.owner}) + sizeof(std::uint64_t);
  Stack stack;
  std::uint64_t address = innermost_frame(thread);
  for (int depth = 0; address != 0 && depth < deepest; ++depth) {
    const std::string frame = read(address, frame_size);
    const bool is_internal = layout_.minor >= 12 && field<std::uint8_t>(frame, layout_.owner) >= first_internal_owner;
    if (!is_internal) stack.push_back(read_frame(frame));
    address = field<std::uint64_t>(frame, layout_.caller);
  }
  if (std::ssize(stack) > 2 * kept_at_each_end)
    stack.erase(stack.begin() + kept_at_each_end, stack.end() - kept_at_each_end);
  return stack;
}

// New threads go to the front of Python's list. Here the main one comes first.
std::vector<std::uint64_t> PythonProcess::threads() const {
  constexpr std::size_t most_threads = 4096;
  const std::uint64_t interpreter = word_at(runtime_ + layout_.first_interpreter);
  if (interpreter == 0) return {};
  std::vector<std::uint64_t> all;
  for (auto next = word_at(interpreter + layout_.first_thread); next != 0; next = word_at(next + layout_.next_thread)) {
    if (all.size() == most_threads) throw TornRead();
    all.push_back(next);
  }
  std::ranges::reverse(all);
  return all;
}

std::uint64_t PythonProcess::innermost_frame(std::uint64_t thread) const {
  const std::uint64_t frame = word_at(thread + layout_.thread_frame);
  // These two versions have a small structure on the C stack in between.
  if (layout_.minor == 11) return word_at(frame + sizeof(std::uint64_t));
  if (layout_.minor == 12) return word_at(frame);
  return frame;
}

Frame PythonProcess::read_frame(std::string_view frame) {
  constexpr std::uint64_t tag_bits = 3;  // From 3.14 a reference has flags there.
  const std::uint64_t address = field<std::uint64_t>(frame, layout_.code) & ~tag_bits;
  std::int64_t offset = 0;
  if (layout_.minor >= 11) {
    offset = static_cast<std::int64_t>(field<std::uint64_t>(frame, layout_.instruction) - address - layout_.bytecode);
  } else {
    offset = field<std::int32_t>(frame, layout_.instruction);
    if (layout_.minor == 10) offset *= 2;  // It counts instructions.
  }
  const Code& code = read_code(address);
  Frame place = code.start;
  place.line = static_cast<int>(std::int64_t{place.line} + lines_below_first(code.line_table, offset, layout_.minor));
  return place;
}

const PythonProcess::Code& PythonProcess::read_code(std::uint64_t address) {
  constexpr std::size_t most_kept = 1024;
  const std::string object =
      read(address, std::max({layout_.file_name, layout_.function_name, layout_.line_table}) + sizeof(std::uint64_t));
  const auto table = field<std::uint64_t>(object, layout_.line_table);
  const int first_line = field<std::int32_t>(object, layout_.first_line);
  const auto known = codes_.find(address);
  // A module's code is freed once it has run, and the next module's often gets the very same addresses.
  const bool may_be_known = known != codes_.end() && known->second.start.function != "<module>";
  if (may_be_known && known->second.table_address == table && known->second.start.line == first_line)
    return known->second;

  if (codes_.size() >= most_kept) codes_.clear();
  Code code{.table_address = table};
  code.start.file = read_text(field<std::uint64_t>(object, layout_.file_name));
  code.start.function = read_text(field<std::uint64_t>(object, layout_.function_name));
  code.start.line = first_line;
  code.line_table = read(table + bytes_content, word_at(table + object_length));
  return codes_.insert_or_assign(address, std::move(code)).first->second;
}

std::string PythonProcess::read_text(std::uint64_t address) const {
  constexpr std::uint64_t longest = 1024;
  const std::string header = read(address, text_flags + 1);
  const auto length = field<std::uint64_t>(header, object_length);
  const unsigned flags = field<std::uint8_t>(header, text_flags);
  const unsigned width = (flags >> 2U) & 7U;
  const bool is_compact = (flags & 0x20U) != 0;
  const bool is_ascii = (flags & 0x40U) != 0;
  if (!is_compact || length > longest || !std::has_single_bit(width)) throw TornRead();

  // The letters follow the header, which lost two members in 3.12.
  std::uint64_t header_size = is_ascii ? 48 : 72;
  if (layout_.minor >= 12) header_size = is_ascii ? 40 : 56;
  const std::string bytes = read(address + header_size, length * width);
  if (width == 1) return printable(to_utf8<std::uint8_t>(bytes));
  return printable(width == 2 ? to_utf8<std::uint16_t>(bytes) : to_utf8<std::uint32_t>(bytes));
}

std::string PythonProcess::read(std::uint64_t address, std::uint64_t size) const {
  constexpr std::uint64_t largest_read = std::uint64_t{1} << 20U;
  if (size > largest_read) throw TornRead();
  std::string bytes(size, '\0');
  if (::pread(memory_.get(), bytes.data(), size, static_cast<off_t>(address)) != static_cast<ssize_t>(size))
    throw TornRead();
  return bytes;
}

std::uint64_t PythonProcess::word_at(std::uint64_t address) const {
  return field<std::uint64_t>(read(address, sizeof(std::uint64_t)), 0);
}

}  // namespace muster
