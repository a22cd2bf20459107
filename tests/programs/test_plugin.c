/* A plugin in plain C, built once for each FLAW_*. It claims any environment that has TEST_PLATFORM. */

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "muster/plugin.h"

#ifdef FLAW_OTHER_ABI
#define ENTRY muster_plugin_v2
MUSTER_EXPORT const muster_plugin* ENTRY(void);
#else
#define ENTRY muster_plugin_v1
#endif

void function_that_no_library_has(void);

static int32_t score(const muster_host* host) {
#ifdef FLAW_MISSING_SYMBOL
  function_that_no_library_has();
#endif
#ifdef FLAW_CRASH
  abort();
#elif defined FLAW_HANG
  pause();
#elif defined FLAW_NO_SCORE
  host->report_error(host->self, "the cluster's file is unreadable");
#elif defined FLAW_GREEDY
  if (host->get_env(host->self, "RANK") != NULL) return MUSTER_SCORE_MATCH;
#endif
  return host->get_env(host->self, "TEST_PLATFORM") == NULL ? MUSTER_SCORE_DECLINE : MUSTER_SCORE_MATCH;
}

static int32_t describe(const muster_host* host) {
  host->set(host->self, "job/id", host->get_env(host->self, "TEST_PLATFORM"));
  host->set(host->self, "counts/trainer", host->get_env(host->self, "TEST_SIZE"));
  host->set(host->self, "leader", host->get_env(host->self, "TEST_LEADER"));
#ifndef FLAW_WRONG_INDEX
  host->set(host->self, "replica/index", host->get_env(host->self, "TEST_INDEX"));
#endif
#ifdef FLAW_IMPOSSIBLE_JOB
  host->set(host->self, "replica/index", "5");
#endif
  return 0;
}

/* Jobs of two nodes only. */
static int32_t emulate(const muster_host* host) {
  if (host->get(host->self, "ports/1") == NULL || host->get(host->self, "ports/2") != NULL) return 1;
  char leader[32] = "localhost:1";
#ifndef FLAW_FIXED_LEADER
  (void)snprintf(leader, sizeof leader, "localhost:%s", host->get(host->self, "ports/0"));
#endif
  const char* const answer[][2] = {
      {"0/machine", "0"},
      {"0/env/TEST_PLATFORM", "1"},
      {"0/env/TEST_SIZE", "2"},
      {"0/env/TEST_LEADER", leader},
      {"1/machine", "1"},
      {"1/env/TEST_PLATFORM", "1"},
      {"1/env/TEST_SIZE", "2"},
      {"1/env/TEST_LEADER", leader},
      {"1/env/TEST_INDEX", "1"},
#ifdef FLAW_TWO_LEADERS
      {"1/env/TEST_LEADER", "localhost:2"},
#endif
  };
  for (size_t at = 0; at < sizeof answer / sizeof *answer; ++at) {
    char key[64];
    (void)snprintf(key, sizeof key, "replicas/%s", answer[at][0]);
    host->set(host->self, key, answer[at][1]);
  }
  return 0;
}

const muster_plugin* ENTRY(void) {
  static const muster_plugin plugin = {
#ifdef FLAW_SHORT_TABLE
      MUSTER_SIZE_THROUGH(muster_plugin, name),
#else
      MUSTER_SIZE_THROUGH(muster_plugin, read_job),
#endif
      "test",
      "For tests",
      score,
      describe,
      emulate,
      NULL};
  return &plugin;
}
