/* A plugin in plain C, built once for each FLAW_*. It claims any environment that has TEST_PLATFORM. */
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
  return host->get_env(host->self, "TEST_PLATFORM") == NULL ? MUSTER_SCORE_DECLINE : MUSTER_SCORE_MATCH;
}

static int32_t describe(const muster_host* host) {
  host->set(host->self, "job/id", host->get_env(host->self, "TEST_PLATFORM"));
#ifdef FLAW_IMPOSSIBLE_JOB
  host->set(host->self, "replica/index", "5");
#endif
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
      NULL,
      NULL};
  return &plugin;
}
