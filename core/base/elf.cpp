#include "base/elf.hpp"

#include <elf.h>
#include <fcntl.h>

#include <algorithm>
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

// All zeros if it is no 64-bit ELF file, so that it seems to have no tables.
Elf64_Ehdr header_of(const Fd& file) {
  const auto headers = read_table<Elf64_Ehdr>(file, 0, 1);
  const bool is_elf = !headers.empty() && std::memcmp(headers[0].e_ident, ELFMAG, SELFMAG) == 0;
  if (!is_elf || headers[0].e_ident[EI_CLASS] != ELFCLASS64) return {};
  return headers[0];
}

}  // namespace

std::map<std::string, std::uint64_t> exported_symbols(const fs::path& file) {
  const Fd elf(::open(file.c_str(), O_RDONLY | O_CLOEXEC));
  const Elf64_Ehdr header = header_of(elf);
  const auto segments = read_table<Elf64_Phdr>(elf, header.e_phoff, header.e_phnum);
  const auto sections = read_table<Elf64_Shdr>(elf, header.e_shoff, header.e_shnum);
  const auto first = std::ranges::find(segments, Elf64_Word{PT_LOAD}, &Elf64_Phdr::p_type);
  const auto symbols = std::ranges::find(sections, Elf64_Word{SHT_DYNSYM}, &Elf64_Shdr::sh_type);
  if (first == segments.end() || symbols == sections.end() || symbols->sh_link >= sections.size()) return {};

  const Elf64_Shdr& strings = sections[symbols->sh_link];
  std::vector<char> letters = read_table<char>(elf, strings.sh_offset, strings.sh_size);
  letters.push_back('\0');
  std::map<std::string, std::uint64_t> found;
  for (const Elf64_Sym& symbol : read_table<Elf64_Sym>(elf, symbols->sh_offset, symbols->sh_size / sizeof(Elf64_Sym))) {
    const bool is_exported = symbol.st_shndx != SHN_UNDEF && ELF64_ST_BIND(symbol.st_info) != STB_LOCAL;
    if (is_exported && symbol.st_name < letters.size())
      found[&letters[symbol.st_name]] = symbol.st_value - (first->p_vaddr - first->p_offset);
  }
  return found;
}

// The table of sections comes last.
std::uint64_t declared_size(const fs::path& file) {
  const Elf64_Ehdr header = header_of(Fd(::open(file.c_str(), O_RDONLY | O_CLOEXEC)));
  return header.e_shoff + std::uint64_t{header.e_shnum} * header.e_shentsize;
}

}  // namespace muster
