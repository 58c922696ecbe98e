#ifndef GUESTWIRE_CHILD_H
#define GUESTWIRE_CHILD_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "shared.h"

typedef struct {
  char **paths; // where to look for the program, in order
  char **argv;  // has a spare slot before it, for running a script under /bin/sh
  char **envp;
  char *cwd;
  int stdio[3]; // -1 stands for /dev/null
  int cgroup;   // a directory, or -1
  int flags;
  uint32_t *credentials; // none, or a uid, a gid and the groups
  size_t credential_count;
  uint64_t *rlimits; // a resource, its soft limit and its hard limit, again and again
  size_t rlimit_count;

  // If true, the child is created with CLONE_PARENT, so it belongs to this process's parent. There is then no pidfd.
  bool sibling;
  progress_t *progress;
  int pidfd;
} child_t;

// Blocks until the child has executed its program or has failed, and returns its pid. Returns -1 if no child was
// created. Every signal must be blocked in the calling thread.
int child_start(child_t *child);

#endif
