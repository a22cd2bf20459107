/* Preloaded, it makes files behave as on a bucket mount: nothing can be renamed, and closing a written file whose
 * target holds $FAIL_AT_CLOSE reports that its upload failed. */
#define _GNU_SOURCE /* NOLINT(bugprone-reserved-identifier) */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#pragma GCC visibility push(default)

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name, concurrency-mt-unsafe) */
int rename(const char* from, const char* to) {
  (void)from;
  (void)to;
  errno = ENOTSUP;
  return -1;
}

int close(int fd) {
  const char* doomed = getenv("FAIL_AT_CLOSE");
  char entry[32];
  char target[4096] = {0};
  (void)snprintf(entry, sizeof entry, "/proc/self/fd/%d", fd);
  const int fails = doomed != NULL && (fcntl(fd, F_GETFL) & O_WRONLY) != 0 &&
                    readlink(entry, target, sizeof target - 1) > 0 && strstr(target, doomed) != NULL;
  const long result = syscall(SYS_close, fd);
  if (fails) errno = EIO;
  return fails ? -1 : (int)result;
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name, concurrency-mt-unsafe) */
