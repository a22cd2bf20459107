#include "watch/elf_symbols.hpp"

#include <elf.h>
#include <fcntl.h>

#include <cstring>

#include "base/fd.hpp"

namespace muster {
namespace {

template <class T>
std::vector<T> read_table(const Fd& file, std::uint64_t offset, std::uint64_t count) {
  constexpr std::uint64_t largest_table = std::uint64_t{16} << 20U;
  if (count > largest_table / sizeof(T)) return {};
  std::vector<T> table(count);
  const auto size = static_cast<ssize_t>(count * sizeof(T));
  if (::pread(file.get(), table.data(), size, static_cast<off_t>(offset)) != size) return {};
  return table;
}

}  // namespace

std::map<std::string, std::uint64_t> exported_symbols(const fs::path& file, const Strings& names) {
  const Fd elf(::open(file.c_str(), O_RDONLY | O_CLOEXEC));
  const auto headers = read_table<Elf64_Ehdr>(elf, 0, 1);
  if (headers.empty() || std::memcmp(headers[0].e_ident, ELFMAG, SELFMAG) != 0 ||
      headers[0].e_ident[EI_CLASS] != ELFCLASS64)
    return {};
  const auto segments = read_table<Elf64_Phdr>(elf, headers[0].e_phoff, headers[0].e_phnum);
  const auto sections = read_table<Elf64_Shdr>(elf, headers[0].e_shoff, headers[0].e_shnum);
  const auto first = std::ranges::find(segments, Elf64_Word{PT_LOAD}, &Elf64_Phdr::p_type);
  const auto symbols = std::ranges::find(sections, Elf64_Word{SHT_DYNSYM}, &Elf64_Shdr::sh_type);
  if (first == segments.end() || symbols == sections.end() || symbols->sh_link >= sections.size()) return {};

  const Elf64_Shdr& strings = sections[symbols->sh_link];
  std::vector<char> letters = read_table<char>(elf, strings.sh_offset, strings.sh_size);
  letters.push_back('\0');
  std::map<std::string, std::uint64_t> found;
  for (const Elf64_Sym& symbol : read_table<Elf64_Sym>(elf, symbols->sh_offset, symbols->sh_size / sizeof(Elf64_Sym))) {
    if (symbol.st_shndx == SHN_UNDEF || symbol.st_name >= letters.size()) continue;
    const auto name = std::ranges::find(names, std::string_view(&letters[symbol.st_name]));
    if (name != names.end()) found[*name] = symbol.st_value - (first->p_vaddr - first->p_offset);
  }
  return found;
}

}  // namespace muster
