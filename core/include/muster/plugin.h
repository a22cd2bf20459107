/* Muster's plugin ABI, version 1. docs/plugins.md lists the keys of requests and answers.
 *
 * A plugin is a shared library that exports muster_plugin_v1() and links to no symbol of its host. It is pure: it sees
 * the world through muster_host alone, opens no socket and resolves no name. It reads a request and writes an answer.
 * Both are flat documents from keys such as "replica/index" to text; the items of a list are "args/0", "args/1"...
 *
 * Within version 1, fields and keys are only ever added. A host ignores keys that it does not know.
 */
#ifndef MUSTER_PLUGIN_H
#define MUSTER_PLUGIN_H

/* NOLINTBEGIN(modernize-*): this header is C. */
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define MUSTER_EXPORT __attribute__((visibility("default")))

/* The value of a struct_size: the end of the last field. sizeof would let tail padding hide a later field. */
#define MUSTER_SIZE_THROUGH(type, field) ((uint32_t)(offsetof(type, field) + sizeof(((type*)0)->field)))

/* The highest score wins, and a tie is an error. */
enum {
  MUSTER_SCORE_DECLINE = 0,    /* not this platform */
  MUSTER_SCORE_FALLBACK = 1,   /* will do if nobody recognises the environment */
  MUSTER_SCORE_MATCH = 50,     /* the platform's own marks are there */
  MUSTER_SCORE_EXPLICIT = 100, /* the user's options ask for it */
  MUSTER_SCORE_COMPLETES = 110 /* the options give the number of nodes, and the platform knows the rest */
};

enum {
  MUSTER_JSON_NULL = 0,
  MUSTER_JSON_BOOL = 1,
  MUSTER_JSON_NUMBER = 2,
  MUSTER_JSON_STRING = 3,
  MUSTER_JSON_ARRAY = 4,  /* its items follow, then MUSTER_JSON_END */
  MUSTER_JSON_OBJECT = 5, /* likewise */
  MUSTER_JSON_END = 6
};

/* Receives one JSON value. `key` is its name in the enclosing object, else "". `text` is a scalar's text, else "". */
typedef void (*muster_json_visitor)(void* context, int32_t kind, const char* key, const char* text);

/* The host, and every string that it returns, is valid until the plugin's function returns. It copies what it gets. */
typedef struct muster_host {
  uint32_t struct_size;
  void* self;
  const char* (*get_env)(void* self, const char* name);        /* NULL when unset */
  const char* (*env_name)(void* self, uint32_t index);         /* NULL past the last variable */
  const char* (*read_file)(void* self, const char* path);      /* NULL when unreadable or over 1 MiB */
  const char* (*get)(void* self, const char* key);             /* from the request; NULL when absent */
  void (*set)(void* self, const char* key, const char* value); /* into the answer; a NULL value sets nothing */
  /* Visits `text` in document order and returns NULL, or visits nothing and returns what is wrong with it. */
  const char* (*walk_json)(void* self, const char* text, muster_json_visitor visit, void* context);
  void (*report_error)(void* self, const char* message); /* then return non-zero */
} muster_host;

typedef struct muster_plugin {
  uint32_t struct_size;
  const char* name;    /* the value of --platform */
  const char* summary; /* one line for `muster plugins` */
  int32_t (*score)(const muster_host* host);
  int32_t (*describe)(const muster_host* host); /* environment to topology; 0 on success */
  int32_t (*emulate)(const muster_host* host);  /* job shape to environments; 0 on success; may be NULL */
  int32_t (*read_job)(const muster_host* host); /* job file to its shape and its problems; likewise */
} muster_plugin;

/* Returns a table that lives as long as the library. The ABI's major version is in the name. */
MUSTER_EXPORT const muster_plugin* muster_plugin_v1(void);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*) */

#endif
