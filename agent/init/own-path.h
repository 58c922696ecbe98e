// Finds a file of the bundle. A bundle can be installed anywhere, so the path is derived from the location of the
// running program, which is in the bundle's bin/.
#pragma once
#include <errno.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>

static inline bool bundle_path(char path[PATH_MAX], const char *name) {
  char root[PATH_MAX];
  // A bare chroot has no /proc, but the kernel still tells a program the path that it was started by.
  if (!realpath("/proc/self/exe", root) && !realpath((const char *)getauxval(AT_EXECFN), root)) return false;
  for (int level = 0; level < 2; level++) {
    char *slash = strrchr(root, '/');
    if (slash) *slash = '\0';
  }
  if (snprintf(path, PATH_MAX, "%s/%s", root, name) < PATH_MAX) return true;
  errno = ENAMETOOLONG;
  return false;
}
