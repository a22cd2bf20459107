#include "base/library.hpp"

#include <elf.h>

#include <boost/dll/shared_library.hpp>
#include <fstream>

#include "muster/error.hpp"

namespace muster {
namespace {

// The loader maps a truncated library without looking at its size, and then dies of SIGBUS.
void refuse_if_truncated(const fs::path& library) {
  Elf64_Ehdr header{};
  std::ifstream file(library, std::ios::binary);
  if (!file.read(reinterpret_cast<char*>(&header), sizeof header)) return;
  if (!std::string_view(reinterpret_cast<const char*>(header.e_ident), EI_NIDENT).starts_with(ELFMAG "\2")) return;
  const auto needed = header.e_shoff + std::uint64_t{header.e_shnum} * header.e_shentsize;
  if (const auto size = fs::file_size(library); size < needed) {
    throw input_error("the file is truncated: it has ", size, " of ", needed, " bytes");
  }
}

}  // namespace

fs::path own_executable() { return fs::read_symlink("/proc/self/exe"); }

fs::path library_folder() { return own_executable().parent_path().parent_path() / "lib" / "muster"; }

void* load_symbol(const fs::path& library, const std::string& symbol) {
  namespace dll = boost::dll;
  refuse_if_truncated(library);
  // Never unloaded: a library's threads and exit handlers may outlive any owner that we could pick.
  static auto* const loaded = new std::vector<dll::shared_library>;
  try {
    const auto& handle =
        loaded->emplace_back(fs::absolute(library), dll::load_mode::rtld_now | dll::load_mode::rtld_local);
    return handle.has(symbol) ? &handle.get<char>(symbol) : nullptr;
  } catch (const std::system_error& error) {
    // Boost wraps the loader's words in its own, and adds an unrelated errno.
    constexpr std::string_view marker = "dlerror: ";
    const std::string_view text = error.what();
    const auto begin = text.find(marker);
    if (begin == std::string_view::npos) throw input_error(text);
    throw input_error(text.substr(begin + marker.size(), text.rfind(')') - begin - marker.size()));
  }
}

}  // namespace muster
