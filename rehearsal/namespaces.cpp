// A namespace lasts only while something uses it, and a process cannot move itself into another PID namespace: only its
// later children are born there. Both facts shape the processes of a node:
//
//   emulator
//   |- keeper            creates the node's namespaces, and then sleeps so that they last
//   |  `- node's PID 1   sets up the host name and the mounts, and then sleeps and reaps orphans
//   `- proxy             joins the keeper's namespaces, and passes on signals and the exit status
//      `- the command    runs in the node's process tree, or as PID 1 of a tree of its own
//
// The emulator sees the proxy as its child, and treats it like any command that is not isolated.
#include "rehearsal/namespaces.hpp"

#include <fcntl.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <array>
#include <csignal>
#include <fstream>

#include "process/capture.hpp"

namespace muster {
namespace {

void must(long result, std::string_view what) {
  if (result < 0) throw input_error("--isolate cannot ", what, ": ", errno_text());
}

void bind_mount(const fs::path& from, const fs::path& to) {
  must(::mount(from.c_str(), to.c_str(), nullptr, MS_BIND | MS_REC, nullptr), "mount " + to.string());
}

void mount_proc() {
  must(::mount("proc", "/proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, nullptr),
       "mount /proc (in Docker that needs --security-opt systempaths=unconfined)");
}

// We may not create a folder such as /gcs in the real root. So the node gets a root folder in memory, into which every
// entry of the real one is mounted.
void use_writable_root(const fs::path& root) {
  must(::mount("root", root.c_str(), "tmpfs", 0, "mode=755"), "mount a root folder");
  // The new root lies below one of those entries, and must not be mounted into itself along with it.
  must(::mount(nullptr, root.c_str(), nullptr, MS_UNBINDABLE, nullptr), "mount a root folder");
  for (const auto& entry : fs::directory_iterator("/")) {
    const fs::path mirror = root / entry.path().filename();
    if (entry.is_symlink()) {
      fs::copy_symlink(entry, mirror);
      continue;
    }
    if (entry.is_directory()) {
      fs::create_directory(mirror);
    } else {
      write_file(mirror, "");
    }
    bind_mount(entry, mirror);
  }
  must(::chdir(root.c_str()), "enter the new root");
  must(::syscall(SYS_pivot_root, ".", "."), "change the root");
  must(::umount2(".", MNT_DETACH), "leave the old root");
}

void set_up_node(const std::string& host_name, const std::map<fs::path, fs::path>& mounts,
                 const fs::path& empty_folder) {
  must(::sethostname(host_name.data(), host_name.size()), "set the host name");
  must(::mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr), "make the mounts private");
  mount_proc();
  const bool lacks_mount_point =
      std::ranges::any_of(mounts, [](const auto& mount) { return !fs::exists(mount.first); });
  if (lacks_mount_point) use_writable_root(empty_folder);
  for (const auto& [path, source] : mounts) {
    if (!fs::exists(path)) fs::create_directory(path);
    bind_mount(source, path);
  }
  must(::mount("shm", "/dev/shm", "tmpfs", MS_NOSUID | MS_NODEV, "mode=1777"), "mount /dev/shm");
}

// A process that never calls exec keeps every descriptor that it inherited, and so would hold other children's pipes
// open. `listing` is the process's own /proc/self/fd.
void close_descriptors(const fs::directory_iterator& listing) {
  std::vector<int> open;
  for (const auto& entry : listing) {
    const auto fd = parse_integer(entry.path().filename().native());
    if (fd) open.push_back(static_cast<int>(*fd));
  }
  for (const int fd : open) ::close(fd);
}

[[noreturn]] void sleep_for_ever() {
  std::ignore = std::signal(SIGCHLD, SIG_IGN);  // The kernel then reaps the orphans that come to us.
  for (;;) ::pause();
}

// Runs the keeper and its child, the node's PID 1, which calls `prepare`. Each closes `report` when it is ready, or
// writes the reason for its failure there.
[[noreturn]] void run_keeper(const std::function<void()>& prepare, int report) {
  try {
    ::prctl(PR_SET_PDEATHSIG, SIGKILL);
    must(::unshare(CLONE_NEWNET | CLONE_NEWUTS | CLONE_NEWIPC | CLONE_NEWNS | CLONE_NEWPID),
         "create a node's namespaces");
    // The listing is opened now, because the child is about to replace /proc with one that does not show the keeper.
    const fs::directory_iterator descriptors("/proc/self/fd");
    const pid_t init = ::fork();
    must(init, "start a node");
    if (init == 0) {
      ::prctl(PR_SET_PDEATHSIG, SIGKILL);
      prepare();
      close_descriptors(fs::directory_iterator("/proc/self/fd"));
    } else {
      close_descriptors(descriptors);
    }
    sleep_for_ever();
  } catch (const std::exception& error) {
    std::ignore = ::write(report, error.what(), std::string_view(error.what()).size());
    ::_exit(exit_status::bad_input);
  }
}

void pass_on_signal(pid_t child, bool whole_group, int signal) {
  if (whole_group) {
    // This fails if the child has not made its group yet.
    const bool sent = ::kill(-child, signal) == 0;
    if (sent) return;
  }
  ::kill(child, signal);
}

[[noreturn]] void run_proxy(pid_t child, bool whole_group, const sigset_t& signals) {
  while (true) {
    const int signal = ::sigwaitinfo(&signals, nullptr);
    if (signal == SIGCHLD) {
      int status = 0;
      const pid_t ended = ::waitpid(child, &status, WNOHANG);
      if (ended == child) ::_exit(Exit::from_wait_status(status).status());
    } else if (signal > 0) {
      pass_on_signal(child, whole_group, signal);
    }
  }
}

bool write_kernel_setting(const char* path, const std::string& text) {
  std::ofstream file(path);
  file << text << std::flush;
  return file.good();
}

// Returns false at the first step that fails, with errno set.
bool become_root_of_new_namespace() {
  const std::string users = cat("0 ", ::getuid(), " 1");
  const std::string groups = cat("0 ", ::getgid(), " 1");
  if (::unshare(CLONE_NEWUSER) != 0) return false;
  // The kernel lets an ordinary user map a group only after giving up setgroups().
  if (!write_kernel_setting("/proc/self/setgroups", "deny")) return false;
  if (!write_kernel_setting("/proc/self/uid_map", users)) return false;
  return write_kernel_setting("/proc/self/gid_map", groups);
}

Fd open_namespace(pid_t pid, std::string_view kind) {
  Fd fd(::open(cat("/proc/", pid, "/ns/", kind).c_str(), O_RDONLY | O_CLOEXEC));
  must(fd.get(), "find the node");
  return fd;
}

}  // namespace

void enter_user_namespace() {
  if (!become_root_of_new_namespace()) {
    throw input_error(
        "--isolate needs user namespaces, and this system does not allow them (", errno_text(),
        "). See the sysctls user.max_user_namespaces and kernel.apparmor_restrict_unprivileged_userns, or in ",
        "Docker --security-opt seccomp=unconfined; or leave --isolate out");
  }
}

void enter_empty_network() { must(::unshare(CLONE_NEWNET), "create a network"); }

NodeNamespaces::NodeNamespaces(const std::string& host_name, const std::map<fs::path, fs::path>& mounts,
                               const fs::path& empty_folder) {
  Pipe report;
  pid_ = ::fork();
  must(pid_, "start a node");
  if (pid_ == 0) run_keeper([&] { set_up_node(host_name, mounts, empty_folder); }, report.write.get());
  report.write.close();
  const std::optional<std::string> reason = read_until_closed(report.read, 30s);
  if (!reason) throw input_error("a node did not start within 30s");
  if (!reason->empty()) throw input_error(*reason);
}

void NodeNamespaces::join_network() const { must(::setns(open_namespace(pid_, "net").get(), 0), "join the node"); }

void NodeNamespaces::join(bool as_init) const {
  // Everything in /proc is opened before anything is joined, because the node's /proc shows neither its keeper nor us.
  const fs::directory_iterator descriptors("/proc/self/fd");
  std::vector<Fd> spaces;
  for (const char* kind : {"net", "uts", "ipc", "mnt"}) spaces.push_back(open_namespace(pid_, kind));
  if (!as_init) spaces.push_back(open_namespace(pid_, "pid_for_children"));
  for (const Fd& space : spaces) must(::setns(space.get(), 0), "join the node");
  if (as_init) must(::unshare(CLONE_NEWPID | CLONE_NEWNS), "create a process tree");

  sigset_t signals;
  ::sigfillset(&signals);
  ::pthread_sigmask(SIG_SETMASK, &signals, nullptr);
  const pid_t child = ::fork();
  must(child, "start a process");
  if (child > 0) {
    close_descriptors(descriptors);
    // A platform signals only a container's PID 1. Any other command is signalled together with its process group.
    const bool whole_group = !as_init;
    run_proxy(child, whole_group, signals);
  }
  ::setsid();
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (as_init) mount_proc();
}

}  // namespace muster
