#include "base/library.hpp"

#include <dlfcn.h>
#include <elf.h>
#include <link.h>

#include <array>
#include <boost/dll/shared_library.hpp>
#include <climits>
#include <fstream>

#include "muster/error.hpp"

namespace muster {
namespace {

// Zeros if the file is too short.
template <class T>
T read_at(std::ifstream& file, std::uint64_t offset) {
  T value{};
  file.seekg(static_cast<std::streamoff>(offset));
  file.read(reinterpret_cast<char*>(&value), sizeof value);
  return file ? value : T{};
}

// The loader maps a truncated library without looking at its size, and then dies of SIGBUS.
void refuse_if_truncated(const fs::path& library) {
  std::ifstream file(library, std::ios::binary);
  const auto header = read_at<Elf64_Ehdr>(file, 0);
  if (!std::string_view(reinterpret_cast<const char*>(header.e_ident), EI_NIDENT).starts_with(ELFMAG "\2")) return;
  const auto needed = header.e_shoff + std::uint64_t{header.e_shnum} * header.e_shentsize;
  if (const auto size = fs::file_size(library); size < needed) {
    throw input_error("the file is truncated: it has ", size, " of ", needed, " bytes");
  }
}

}  // namespace

fs::path own_executable() { return fs::read_symlink("/proc/self/exe"); }

// The loader knows which file holds a given address, and any address of ours will do. It has no name for the program.
fs::path install_prefix() {
  static const fs::path prefix = [] {
    Dl_info info{};
    link_map* file = nullptr;
    ::dladdr1(&prefix, &info, reinterpret_cast<void**>(&file), RTLD_DL_LINKMAP);
    std::array<char, PATH_MAX> folder{};  // As it was when loaded: the name may be relative.
    const bool in_library =
        file != nullptr && *file->l_name != '\0' && ::dlinfo(file, RTLD_DI_ORIGIN, folder.data()) == 0;
    const fs::path own = in_library ? folder.data() / fs::path(file->l_name).filename() : own_executable();
    return fs::weakly_canonical(own).parent_path().parent_path();
  }();
  return prefix;
}

std::vector<fs::path> backend_files(const std::string& kind) {
  std::vector<fs::path> files = entries_like(library_folder() / "backends", kind + "*.so");
  std::ranges::reverse(files);  // cuda.so sorts last, and the newest release before it.
  return files;
}

Strings exported_symbols(const fs::path& library) {
  std::ifstream file(library, std::ios::binary);
  const auto header = read_at<Elf64_Ehdr>(file, 0);
  const auto section = [&](std::uint64_t index) {
    return read_at<Elf64_Shdr>(file, header.e_shoff + index * header.e_shentsize);
  };
  Strings names;
  for (std::uint64_t index = 0; index < header.e_shnum; ++index) {
    const Elf64_Shdr symbols = section(index);
    for (std::uint64_t at = 0; file && symbols.sh_type == SHT_DYNSYM && at < symbols.sh_size; at += sizeof(Elf64_Sym)) {
      const auto symbol = read_at<Elf64_Sym>(file, symbols.sh_offset + at);
      if (symbol.st_shndx == SHN_UNDEF || ELF64_ST_BIND(symbol.st_info) == STB_LOCAL) continue;
      std::string name;
      file.seekg(static_cast<std::streamoff>(section(symbols.sh_link).sh_offset + symbol.st_name));
      std::getline(file, name, '\0');
      names.push_back(std::move(name));
    }
  }
  return names;
}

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
    constexpr std::string_view marker = "dlerror system message: ";
    const std::string_view text = error.what();
    const auto begin = text.find(marker);
    if (begin == std::string_view::npos) throw input_error(text);
    throw input_error(text.substr(begin + marker.size(), text.rfind(')') - begin - marker.size()));
  }
}

}  // namespace muster
