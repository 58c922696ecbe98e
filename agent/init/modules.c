// Loads kernel modules as modprobe would, from modules.dep. Each line there is "path: dependency...". A line lists all
// dependencies, indirect ones too, and they must be loaded from last to first.
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <sys/wait.h>
#include <unistd.h>

#include "init.h"

// From Linux 5.17, a kernel built with MODULE_DECOMPRESS can unpack modules itself, in the one format that it was built
// for.
#define MODULE_INIT_COMPRESSED_FILE 4
// PID 1 is given no PATH.
#define SEARCH_PATH "/usr/sbin:/usr/bin:/sbin:/bin:/usr/local/sbin:/usr/local/bin"
#define PROGRAM_LIMIT_S 30
#define MAX_NAME 64

// With vmgenid the kernel notices that it was restored from a snapshot.
static const char *const FOR_AGENT[] = {"virtio_pci", "virtio_mmio", "vmw_vsock_virtio_transport", "vsock_loopback",
                                        "vmgenid"};

static char *decompressor_of(const char *path) {
  const char *extension = strrchr(path, '.');
  if (!extension) return NULL;
  if (strcmp(extension, ".gz") == 0) return "gzip";
  if (strcmp(extension, ".xz") == 0) return "xz";
  return strcmp(extension, ".zst") == 0 ? "zstd" : NULL;
}

// Derives the kernel's name for a module from its path: "kernel/fs/some-name.ko.xz" is "some_name".
static void name_module(const char *path, char name[MAX_NAME]) {
  const char *slash = memrchr(path, '/', strcspn(path, ":"));
  const char *file = slash ? slash + 1 : path;
  snprintf(name, MAX_NAME, "%.*s", (int)strcspn(file, ".:"), file);
  for (char *dash; (dash = strchr(name, '-'));) *dash = '_';
}

static bool is_loaded(const char *name) {
  char path[MAX_NAME + 32];
  snprintf(path, sizeof path, "/sys/module/%s/initstate", name);
  return access(path, F_OK) == 0;
}

// Runs a program of the image, and returns whether it succeeded.
static bool run(char **command, int input, int output) {
  pid_t pid = fork();
  if (pid == 0) {
    alarm(PROGRAM_LIMIT_S);
    setenv("PATH", SEARCH_PATH, 1);
    if (dup2(input, STDIN_FILENO) >= 0 && dup2(output, STDOUT_FILENO) >= 0) execvp(command[0], command);
    _exit(127);
  }
  int status;
  return pid > 0 && waitpid(pid, &status, 0) == pid && status == 0;
}

static bool insert(int fd, int flags) { return syscall(SYS_finit_module, fd, "", flags) == 0 || errno == EEXIST; }

// Tries the kernel, then the image's decompressor, then its modprobe. An image may have the decompressor and no
// modprobe, or only a modprobe that unpacks with a library.
static void load_compressed(int fd, const char *path, char *name, char *decompressor) {
  if (insert(fd, MODULE_INIT_COMPRESSED_FILE)) return;
  int unpacked = memfd_create(name, MFD_CLOEXEC);
  if (unpacked >= 0 && run((char *[]){decompressor, "-dc", NULL}, fd, unpacked)) {
    if (!insert(unpacked, 0)) say("cannot load %s: %m", path);
  } else if (!run((char *[]){"modprobe", name, NULL}, STDIN_FILENO, STDOUT_FILENO)) {
    say("cannot load %s: neither the kernel nor the image could unpack it. Add %s or modprobe to the image, or unpack "
        "its modules and run depmod", path, decompressor);
  }
  if (unpacked >= 0) close(unpacked);
}

static void load_file(int folder, const char *path) {
  char name[MAX_NAME], *decompressor = decompressor_of(path);
  name_module(path, name);
  if (is_loaded(name)) return;
  int fd = openat(folder, path, O_RDONLY | O_CLOEXEC);
  if (fd >= 0 && decompressor) load_compressed(fd, path, name, decompressor);
  else if (fd < 0 || !insert(fd, 0)) say("cannot load %s: %m", path);
  if (fd >= 0) close(fd);
}

static void load_last_first(int folder, char *paths) {
  char *rest, *path = strtok_r(paths, ": \n", &rest);
  if (!path) return;
  load_last_first(folder, rest);
  load_file(folder, path);
}

// Loads the wanted modules and their dependencies. A module that modules.dep does not list is skipped, because it is
// either built in or not available for this kernel.
static void load_modules(const char *const *wanted, size_t count) {
  struct utsname system;
  char path[128], name[MAX_NAME], *line = NULL;
  size_t capacity = 0;
  uname(&system);
  snprintf(path, sizeof path, "/lib/modules/%s", system.release);
  int folder = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
  if (folder < 0) return;
  FILE *list = fdopen(openat(folder, "modules.dep", O_RDONLY | O_CLOEXEC), "r");
  if (list) {
    while (getline(&line, &capacity, list) > 0) {
      name_module(line, name);
      for (size_t i = 0; i < count; i++) {
        if (strcmp(name, wanted[i]) == 0) load_last_first(folder, line);
      }
    }
    free(line);
    fclose(list);
  } else {
    say("%s has no modules.dep: run depmod in the image", path);
  }
  close(folder);
}

void load_module(const char *name) { load_modules(&name, 1); }

void load_agent_modules(void) { load_modules(FOR_AGENT, sizeof FOR_AGENT / sizeof *FOR_AGENT); }
