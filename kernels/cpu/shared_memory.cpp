#include "cpu/shared_memory.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <functional>

#include "failure.hpp"

namespace muster::backend::cpu {
namespace {

// Where another process finds a file that has no name. The default is found nowhere.
struct FileAddress {
  pid_t process = 0;
  int descriptor = -1;
  dev_t device = 0;
  ino_t inode = 0;
};

// The caller closes the descriptor.
FileAddress create_anonymous_file(std::size_t bytes) {
  const int descriptor = ::memfd_create("muster", MFD_CLOEXEC);
  if (descriptor < 0) return {};
  struct stat status{};
  // The pages are taken now, since a lack of them would later be a SIGBUS.
  if (::posix_fallocate(descriptor, 0, static_cast<off_t>(bytes)) != 0 || ::fstat(descriptor, &status) != 0) {
    ::close(descriptor);
    return {};
  }
  return {::getpid(), descriptor, status.st_dev, status.st_ino};
}

float* map_file(const FileAddress& address, std::size_t bytes) {
  const std::string path = text_of("/proc/", address.process, "/fd/", address.descriptor);
  struct stat status{};
  // A rank in another container has other process ids, so the path might lead to a stranger's file.
  if (::stat(path.c_str(), &status) != 0 || status.st_dev != address.device || status.st_ino != address.inode)
    return nullptr;
  const int descriptor = ::open(path.c_str(), O_RDWR | O_CLOEXEC);
  if (descriptor < 0) return nullptr;
  void* memory = ::mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
  ::close(descriptor);
  return memory == MAP_FAILED ? nullptr : static_cast<float*>(memory);
}

}  // namespace

std::unique_ptr<SharedBuffers> SharedBuffers::make(const MpiCollectives& world, std::size_t bytes) {
  if (!world.is_on_one_machine()) return nullptr;
  std::vector<FileAddress> addresses(world.size());
  const FileAddress own = create_anonymous_file(bytes);
  addresses[world.rank()] = own;
  world.all_gather_bytes(addresses.data(), sizeof(FileAddress));

  auto shared = std::make_unique<SharedBuffers>();
  float failures = 0;
  for (const FileAddress& address : addresses) {
    shared->buffers_.emplace_back(map_file(address, bytes), Unmap{bytes});
    if (shared->buffers_.back() == nullptr) ++failures;
  }
  world.all_reduce(&failures, 1);
  if (own.descriptor >= 0) ::close(own.descriptor);
  if (failures > 0) return nullptr;
  return shared;
}

bool SharedBuffers::holds(int rank, const float* values) const {
  const float* first = of_rank(rank);
  const std::size_t count = buffers_[rank].get_deleter().bytes / sizeof(float);
  return std::less_equal{}(first, values) && std::less{}(values, first + count);
}

void SharedBuffers::Unmap::operator()(float* values) const { ::munmap(values, bytes); }

}  // namespace muster::backend::cpu
