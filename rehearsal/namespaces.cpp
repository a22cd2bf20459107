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

// We may not create /gcs in the real root, so the node gets one in memory that shows all of the real one's entries.
void use_writable_root(const fs::path& root) {
  must(::mount("root", root.c_str(), "tmpfs", 0, "mode=755"), "mount a root folder");
  must(::mount(nullptr, root.c_str(), nullptr, MS_UNBINDABLE, nullptr), "mount a root folder");
  for (const auto& entry : fs::directory_iterator("/")) {
    const fs::path twin = root / entry.path().filename();
    if (entry.is_symlink()) {
      fs::copy_symlink(entry, twin);
      continue;
    }
    entry.is_directory() ? void(fs::create_directory(twin)) : write_file(twin, "");
    bind_mount(entry, twin);
  }
  must(::chdir(root.c_str()), "enter the new root");
  must(::syscall(SYS_pivot_root, ".", "."), "change the root");
  must(::umount2(".", MNT_DETACH), "leave the old root");
}

void furnish(const std::string& host_name, const std::map<fs::path, fs::path>& mounts, const fs::path& empty_folder) {
  must(::sethostname(host_name.data(), host_name.size()), "set the host name");
  must(::mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr), "make the mounts private");
  mount_proc();
  if (std::ranges::any_of(mounts, [](const auto& mount) { return !fs::exists(mount.first); }))
    use_writable_root(empty_folder);
  for (const auto& [path, source] : mounts) {
    if (!fs::exists(path)) fs::create_directory(path);
    bind_mount(source, path);
  }
  must(::mount("shm", "/dev/shm", "tmpfs", MS_NOSUID | MS_NODEV, "mode=1777"), "mount /dev/shm");
}

// A process that never execs would hold other children's pipes open. `listing` is its own /proc/self/fd.
void close_descriptors(const fs::directory_iterator& listing) {
  std::vector<int> open;
  for (const auto& entry : listing)
    open.push_back(static_cast<int>(parse_integer(entry.path().filename().native()).value_or(-1)));
  for (const int fd : open) ::close(fd);
}

[[noreturn]] void sleep_for_ever() {
  std::ignore = std::signal(SIGCHLD, SIG_IGN);  // The kernel then reaps the orphans that come to us.
  for (;;) ::pause();
}

// Only a child can be in a new process tree, so there are two: this one, and the node's PID 1.
[[noreturn]] void keep(const std::function<void()>& prepare, int report) {
  try {
    ::prctl(PR_SET_PDEATHSIG, SIGKILL);
    must(::unshare(CLONE_NEWNET | CLONE_NEWUTS | CLONE_NEWIPC | CLONE_NEWNS | CLONE_NEWPID),
         "create a node's namespaces");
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

[[noreturn]] void stand_in_for(pid_t child, bool whole_group, const sigset_t& signals) {
  for (int status = 0;;) {
    const int signal = ::sigwaitinfo(&signals, nullptr);
    if (signal == SIGCHLD && ::waitpid(child, &status, WNOHANG) == child)
      ::_exit(Exit::from_wait_status(status).status());
    if (signal > 0 && signal != SIGCHLD && (!whole_group || ::kill(-child, signal) != 0)) ::kill(child, signal);
  }
}

Fd open_namespace(pid_t pid, std::string_view kind) {
  Fd fd(::open(cat("/proc/", pid, "/ns/", kind).c_str(), O_RDONLY | O_CLOEXEC));
  must(fd.get(), "find the node");
  return fd;
}

}  // namespace

void enter_user_namespace() {
  const std::string users = cat("0 ", ::getuid(), " 1");
  const std::string groups = cat("0 ", ::getgid(), " 1");
  const auto tell = [](const char* file, const std::string& text) {
    return (std::ofstream(file) << text << std::flush).good();
  };
  if (::unshare(CLONE_NEWUSER) != 0 || !tell("/proc/self/setgroups", "deny") || !tell("/proc/self/uid_map", users) ||
      !tell("/proc/self/gid_map", groups)) {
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
  if (pid_ == 0) keep([&] { furnish(host_name, mounts, empty_folder); }, report.write.get());
  report.write.close();
  if (const std::string reason = read_until_closed(report.read, 30s).value_or("a node did not start within 30s");
      !reason.empty())
    throw input_error(reason);
}

void NodeNamespaces::join_network() const { must(::setns(open_namespace(pid_, "net").get(), 0), "join the node"); }

void NodeNamespaces::join(bool as_init) const {
  // All at first, since the node's /proc shows neither its keeper nor us.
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
    stand_in_for(child, !as_init, signals);
  }
  ::setsid();
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (as_init) mount_proc();
}

}  // namespace muster
