#include "process/spawn.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include <array>
#include <climits>
#include <csignal>
#include <fstream>

#include "base/files.hpp"

namespace muster {
namespace {

std::optional<rlimit> original_file_limit;

std::string find_program(const Command& command) {
  const std::string& name = command.argv.at(0);
  if (contains(name, "/")) return name;
  const std::string& path = value_of(command.env, "PATH");
  std::string not_executable;
  for (const std::string& folder : split(path.empty() ? "/usr/local/bin:/usr/bin:/bin" : path, ":")) {
    std::string candidate = cat(folder, '/', name);
    std::error_code ignored;
    if (!fs::is_regular_file(candidate, ignored)) continue;
    if (::access(candidate.c_str(), X_OK) == 0) return candidate;
    if (not_executable.empty()) not_executable = candidate;
  }
  if (!not_executable.empty()) return not_executable;
  throw Error(exit_status::not_found, cat("cannot run ", excerpt(name), ": no such program on PATH"));
}

// The kernel also says "no such file" of a script whose interpreter is missing, which sends people the wrong way.
Error exec_error(const std::string& program, int error) {
  std::error_code ignored;
  if (error == ENOENT && !fs::exists(program, ignored))
    return {exit_status::not_found, cat("cannot run ", program, ": ", errno_text(error))};

  std::string reason = errno_text(error);
  if (error == ENOENT) {
    std::string first_line;
    std::getline(std::ifstream(program), first_line);
    reason = first_line.ends_with('\r') ? "it has Windows line ends" : "its interpreter is missing; check the #! line";
  } else if (error == ENOEXEC) {
    reason = "it is neither a program for this processor nor a script with a #! line";
  }
  return {exit_status::cannot_run, cat("cannot run ", program, ": ", reason)};
}

std::vector<char*> pointers_to(Strings& strings) {
  std::vector<char*> pointers;
  for (std::string& text : strings) pointers.push_back(text.data());
  pointers.push_back(nullptr);
  return pointers;
}

Strings settings_of(const Environment& env) {
  Strings settings;
  for (const auto& [name, value] : env) settings.push_back(cat(name, '=', value));
  return settings;
}

void run_hook(const Command& command) {
  try {
    if (command.before_exec) command.before_exec();
    if (!command.folder.empty()) fs::current_path(command.folder);
  } catch (const std::exception& error) {
    const std::string line = cat("muster: error: ", error.what(), '\n');
    std::ignore = ::write(STDERR_FILENO, line.data(), line.size());
    ::_exit(exit_status::cannot_run);
  }
}

// Runs between fork and exec, where a lock that another thread held stays held. glibc makes only malloc safe there.
void prepare_child(const Command& command, pid_t parent, const Pipe& out, const Pipe& err) {
  ::setsid();
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (::getppid() != parent) ::_exit(exit_status::cannot_run);  // The parent died before that took effect.
  if (!command.reads_stdin) {
    const int null = ::open("/dev/null", O_RDONLY | O_CLOEXEC);
    if (null >= 0) ::dup2(null, STDIN_FILENO);
  }
  if (!command.shares_output) {
    ::dup2(out.write.get(), STDOUT_FILENO);
    ::dup2(err.write.get(), STDERR_FILENO);
  }
  if (command.output_fd >= 0) {
    ::dup2(command.output_fd, STDOUT_FILENO);
    ::dup2(command.output_fd, STDERR_FILENO);
  }
  if (command.inherited_fd >= 0) ::fcntl(command.inherited_fd, F_SETFD, 0);
  if (original_file_limit) ::setrlimit(RLIMIT_NOFILE, &*original_file_limit);
  if (!command.cpus.empty()) {
    cpu_set_t cpus;
    CPU_ZERO(&cpus);
    for (const int cpu : command.cpus) CPU_SET(cpu, &cpus);
    ::sched_setaffinity(0, sizeof cpus, &cpus);
  }
  for (int signal = 1; signal < NSIG; ++signal) std::ignore = std::signal(signal, SIG_DFL);
  for (const int signal : command.ignored_signals) std::ignore = std::signal(signal, SIG_IGN);
  run_hook(command);
  sigset_t none;
  ::sigemptyset(&none);
  ::pthread_sigmask(SIG_SETMASK, &none, nullptr);
}

}  // namespace

Pipe::Pipe() {
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0)
    throw Error(exit_status::cannot_run, "cannot create a pipe: " + errno_text());
  read = Fd(ends[0]);
  write = Fd(ends[1]);
}

Spawned spawn(const Command& command) {
  Pipe out;
  Pipe err;
  Pipe exec_failure;
  const pid_t parent = ::getpid();
  const pid_t pid = ::fork();
  if (pid < 0) throw Error(exit_status::cannot_run, cat("cannot run ", command.argv.at(0), ": ", errno_text()));
  if (pid == 0) {
    prepare_child(command, parent, out, err);
    try {
      replace_process(command);
    } catch (const Error& error) {
      // The line is for when the parent has stopped waiting.
      const std::string line = cat(error.what(), '\n');
      std::ignore = ::write(err.write.get(), line.data(), line.size());
      std::ignore = ::write(exec_failure.write.get(), error.what(), std::min<std::size_t>(line.size() - 1, PIPE_BUF));
      ::_exit(error.status());
    }
  }
  // A successful exec closes this pipe with nothing in it. The program may be on a mount that does not answer.
  exec_failure.write.close();
  pollfd answer{exec_failure.read.get(), POLLIN, 0};
  const bool has_answer = TEMP_FAILURE_RETRY(::poll(&answer, 1, static_cast<int>(command.time_to_start.count()))) > 0;
  std::array<char, PIPE_BUF> reason;
  const ssize_t length = has_answer ? ::read(exec_failure.read.get(), reason.data(), reason.size()) : 0;
  if (length > 0) {
    int wait_status = 0;
    const bool is_reaped = ::waitpid(pid, &wait_status, 0) == pid;
    const int status = is_reaped ? Exit::from_wait_status(wait_status).status() : exit_status::cannot_run;
    throw Error(status, std::string(reason.data(), static_cast<std::size_t>(length)));
  }
  return {pid, std::move(out.read), std::move(err.read)};
}

void replace_process(const Command& command) {
  const std::string program = find_program(command);
  Strings args = command.argv;
  Strings variables = settings_of(command.env);
  ::execve(program.c_str(), pointers_to(args).data(), pointers_to(variables).data());
  throw exec_error(program, errno);
}

Exit Exit::from_wait_status(int wait_status) {
  return WIFSIGNALED(wait_status) ? Exit{0, WTERMSIG(wait_status)} : Exit{WEXITSTATUS(wait_status), 0};
}

std::string Exit::text() const {
  return signal == 0 ? cat("exited with status ", code) : "was killed by " + signal_name(signal);
}

std::string signal_name(int signal) {
  static const std::map<int, const char*> names = {
      {SIGHUP, "SIGHUP"},   {SIGINT, "SIGINT"},   {SIGQUIT, "SIGQUIT"}, {SIGILL, "SIGILL"},   {SIGABRT, "SIGABRT"},
      {SIGBUS, "SIGBUS"},   {SIGFPE, "SIGFPE"},   {SIGKILL, "SIGKILL"}, {SIGUSR1, "SIGUSR1"}, {SIGSEGV, "SIGSEGV"},
      {SIGUSR2, "SIGUSR2"}, {SIGPIPE, "SIGPIPE"}, {SIGALRM, "SIGALRM"}, {SIGTERM, "SIGTERM"}, {SIGXCPU, "SIGXCPU"},
      {SIGXFSZ, "SIGXFSZ"}, {SIGCONT, "SIGCONT"}};
  const auto found = names.find(signal);
  return found == names.end() ? cat("signal ", signal) : found->second;
}

void raise_open_file_limit() {
  rlimit limit{};
  if (original_file_limit || ::getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  original_file_limit = limit;
  limit.rlim_cur = limit.rlim_max;
  ::setrlimit(RLIMIT_NOFILE, &limit);
}

}  // namespace muster
