// Loads modules as modprobe would, from modules.dep. Each line there is "path: dependency...", with every dependency
// listed, and the last one to be loaded first.
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "init.h"

// From Linux 5.17 the kernel can unpack a module itself.
#define MODULE_INIT_COMPRESSED_FILE 4

// A module that is not listed is built in, or is not needed.
static const char *const WANTED[] = {"virtio_pci", "virtio_mmio", "vmw_vsock_virtio_transport", "vsock_loopback",
                                     "vmgenid"};

static void load_file(int folder, const char *path) {
  int flags = strstr(path, ".ko.") ? MODULE_INIT_COMPRESSED_FILE : 0;
  int fd = openat(folder, path, O_RDONLY | O_CLOEXEC);
  if (fd < 0 || (syscall(SYS_finit_module, fd, "", flags) < 0 && errno != EEXIST)) say("cannot load %s: %m", path);
  if (fd >= 0) close(fd);
}

static void load_last_first(int folder, char *paths) {
  char *rest, *path = strtok_r(paths, ": \n", &rest);
  if (!path) return;
  load_last_first(folder, rest);
  load_file(folder, path);
}

static bool is_wanted(const char *line) {
  const char *slash = memrchr(line, '/', strcspn(line, ":"));
  const char *name = slash ? slash + 1 : line;
  for (size_t i = 0; i < sizeof WANTED / sizeof *WANTED; i++) {
    size_t length = strlen(WANTED[i]);
    if (strncmp(name, WANTED[i], length) == 0 && strncmp(name + length, ".ko", 3) == 0) return true;
  }
  return false;
}

void load_vsock_modules(void) {
  struct utsname system;
  char path[128], *line = NULL;
  size_t capacity = 0;
  uname(&system);
  snprintf(path, sizeof path, "/lib/modules/%s", system.release);
  int folder = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
  if (folder < 0) return;
  FILE *list = fdopen(openat(folder, "modules.dep", O_RDONLY | O_CLOEXEC), "r");
  if (list) {
    while (getline(&line, &capacity, list) > 0) {
      if (is_wanted(line)) load_last_first(folder, line);
    }
    free(line);
    fclose(list);
  } else {
    say("%s has no modules.dep: run depmod in the image", path);
  }
  close(folder);
}
