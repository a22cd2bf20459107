/* A Kubernetes Indexed Job, in plain C. Kubernetes sets only the index, so the manifest adds JOB_SIZE, and JOB_LEADER
 * with pod 0's HOST:PORT. The host validates what we answer. */
#include <muster/plugin.h>
#include <stdio.h>
#include <stdlib.h>

static const char* env(const muster_host* host, const char* name) { return host->get_env(host->self, name); }

static int32_t refuse(const muster_host* host, const char* reason) {
  host->report_error(host->self, reason);
  return 1;
}

static int32_t score(const muster_host* host) {
  return env(host, "JOB_COMPLETION_INDEX") == NULL ? MUSTER_SCORE_DECLINE : MUSTER_SCORE_MATCH;
}

static int32_t describe(const muster_host* host) {
  if (env(host, "JOB_SIZE") == NULL) return refuse(host, "JOB_SIZE is not set; give it the Job's completions");
  host->set(host->self, "counts/trainer", env(host, "JOB_SIZE"));
  host->set(host->self, "replica/index", env(host, "JOB_COMPLETION_INDEX"));
  host->set(host->self, "leader", env(host, "JOB_LEADER"));
  return 0;
}

static long asked(const muster_host* host, const char* key) { return strtol(host->get(host->self, key), NULL, 10); }

static void set_for_pod(const muster_host* host, long pod, const char* field, const char* value) {
  char key[64];
  (void)snprintf(key, sizeof key, "replicas/%ld/%s", pod, field);
  host->set(host->self, key, value);
}

static int32_t emulate(const muster_host* host) {
  if (asked(host, "replicas_per_node") + asked(host, "ps") + asked(host, "evaluators") != 1)
    return refuse(host, "an Indexed Job has one process in each pod, and no roles");
  char leader[80];
  (void)snprintf(leader, sizeof leader, "%s:%ld", host->get(host->self, "hosts/0"), asked(host, "ports/0"));
  for (long pod = 0; pod < asked(host, "nodes"); ++pod) {
    char index[24];
    (void)snprintf(index, sizeof index, "%ld", pod);
    set_for_pod(host, pod, "name", index);
    set_for_pod(host, pod, "machine", index);
    set_for_pod(host, pod, "env/JOB_COMPLETION_INDEX", index);
    set_for_pod(host, pod, "env/JOB_SIZE", host->get(host->self, "nodes"));
    set_for_pod(host, pod, "env/JOB_LEADER", leader);
  }
  return 0;
}

const muster_plugin* muster_plugin_v1(void) {
  static const muster_plugin plugin = {
      .struct_size = MUSTER_SIZE_THROUGH(muster_plugin, read_job),
      .name = "indexed-job",
      .summary = "A Kubernetes Indexed Job",
      .score = score,
      .describe = describe,
      .emulate = emulate,
  };
  return &plugin;
}
