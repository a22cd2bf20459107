/* Preloaded, it holds the trainer back for a moment before each line about an epoch, for as long as there is a file
 * called `brake` in $TMPDIR. A test can then stop a training that would otherwise be over within a second. */
#define _GNU_SOURCE /* NOLINT(bugprone-reserved-identifier) */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#pragma GCC visibility push(default)

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name, concurrency-mt-unsafe) */
size_t fwrite(const void* data, size_t size, size_t count, FILE* file) {
  const char* folder = getenv("TMPDIR");
  if (folder != NULL && size * count > strlen("epoch ") && memcmp(data, "epoch ", strlen("epoch ")) == 0) {
    char brake[4096];
    (void)snprintf(brake, sizeof brake, "%s/brake", folder);
    if (access(brake, F_OK) == 0) usleep(250000);
  }
  flockfile(file);
  const size_t written = fwrite_unlocked(data, size, count, file);
  funlockfile(file);
  return written;
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name, concurrency-mt-unsafe) */
