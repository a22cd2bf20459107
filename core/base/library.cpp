#include "base/library.hpp"

#include <dlfcn.h>
#include <link.h>

#include <array>
#include <boost/dll/shared_library.hpp>
#include <climits>

#include "base/elf.hpp"
#include "muster/error.hpp"

namespace muster {
namespace {

// The loader maps a truncated library without looking at its size, and then dies of SIGBUS.
void refuse_if_truncated(const fs::path& library) {
  const std::uint64_t needed = declared_size(library);
  if (needed > 0 && fs::file_size(library) < needed)
    throw input_error("the file is truncated: it has ", fs::file_size(library), " of ", needed, " bytes");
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

std::optional<fs::path> find_duckdb(const Environment& env) {
  std::vector<fs::path> folders = {library_folder()};
  for (const fs::path& python : entries_like(install_prefix() / "lib", "python3*")) {
    for (const fs::path& packages : entries_like(python, "*-packages")) folders.push_back(packages / "duckdb_cli");
  }
  for (const std::string& folder : split(value_of(env, "PATH"), ":")) folders.emplace_back(folder);
  for (const fs::path& folder : folders) {
    if (::access((folder / "duckdb").c_str(), X_OK) == 0) return folder / "duckdb";
  }
  return std::nullopt;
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
