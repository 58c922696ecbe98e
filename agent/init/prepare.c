// Mounts the file systems that programs take for granted. Anything that is already mounted is left as it is.
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <unistd.h>

#include "init.h"

// From <linux/magic.h>, which a musl toolchain may lack.
#define TMPFS_MAGIC 0x01021994
#define NO_DEVICES (MS_NOSUID | MS_NODEV)
#define NO_PROGRAMS (NO_DEVICES | MS_NOEXEC)

static bool is_mount_point(const char *path) {
  char above[64];
  struct stat inner, outer;
  snprintf(above, sizeof above, "%s/..", path);
  return stat(path, &inner) == 0 && stat(above, &outer) == 0 && inner.st_dev != outer.st_dev;
}

static bool try_mount(const char *type, const char *path, unsigned long flags, const char *options) {
  if (is_mount_point(path)) return true;
  if (mkdir(path, 0755) < 0 && errno != EEXIST) return false;
  return mount(type, path, type, flags, options) == 0;
}

static void ensure_mount(const char *type, const char *path, unsigned long flags, const char *options) {
  if (!try_mount(type, path, flags, options)) say("cannot mount %s on %s: %m", type, path);
}

static void ensure_link(const char *target, const char *path) {
  if (symlink(target, path) < 0 && errno != EEXIST) say("cannot create %s: %m", path);
}

// A kernel that found no console starts init with no descriptors at all.
static void ensure_standard_descriptors(void) {
  for (int fd = 0; fd <= 2; fd++) {
    if (fcntl(fd, F_GETFD) < 0 && open("/dev/console", O_RDWR | O_NOCTTY) < 0) open("/dev/null", O_RDWR);
  }
}

void mount_kernel_filesystems(void) {
  ensure_mount("devtmpfs", "/dev", MS_NOSUID, "mode=755");
  ensure_standard_descriptors();
  ensure_mount("proc", "/proc", NO_PROGRAMS, NULL);
  ensure_mount("sysfs", "/sys", NO_PROGRAMS, NULL);
  ensure_mount("devpts", "/dev/pts", MS_NOSUID | MS_NOEXEC, "gid=5,mode=620,ptmxmode=666");
  ensure_mount("tmpfs", "/dev/shm", NO_DEVICES, "mode=1777");
  ensure_link("/proc/self/fd", "/dev/fd");
  ensure_link("/proc/self/fd/0", "/dev/stdin");
  ensure_link("/proc/self/fd/1", "/dev/stdout");
  ensure_link("/proc/self/fd/2", "/dev/stderr");
}

static bool has_entries(const char *path) {
  DIR *folder = opendir(path);
  if (!folder) return false;
  // The first two entries are "." and "..".
  int count = 0;
  while (count <= 2 && readdir(folder)) count++;
  closedir(folder);
  return count > 2;
}

void mount_scratch_filesystems(void) {
  // The kernel chose the size of an initramfs root while the archive still occupied memory, which leaves almost no free
  // space.
  struct statfs root;
  if (statfs("/", &root) == 0 && root.f_type == TMPFS_MAGIC) mount(NULL, "/", NULL, MS_REMOUNT, "size=66%");
  ensure_mount("tmpfs", "/run", NO_DEVICES, "mode=755");
  ensure_mount("tmpfs", "/tmp", NO_DEVICES, "mode=1777");
  // An empty workspace on a read-only disk gets a tmpfs. A workspace with files does not, because the mount would hide
  // them.
  if (access("/workspace", W_OK) < 0 && errno == EROFS && !has_entries("/workspace")) {
    ensure_mount("tmpfs", "/workspace", NO_DEVICES, "mode=1777");
  }
}

static void enable_controller(const char *change) {
  int fd = open("/sys/fs/cgroup/cgroup.subtree_control", O_WRONLY | O_CLOEXEC);
  if (fd < 0 || write(fd, change, strlen(change)) < 0) say("cannot enable the %s controller: %m", change + 1);
  if (fd >= 0) close(fd);
}

bool prepare_cgroup(void) {
  // Without favordynmods (Linux 6.0), each move of a process into a cgroup waits for an RCU grace period.
  if (!try_mount("cgroup2", "/sys/fs/cgroup", NO_PROGRAMS, "nsdelegate,favordynmods")) {
    ensure_mount("cgroup2", "/sys/fs/cgroup", NO_PROGRAMS, "nsdelegate");
  }
  if (access("/sys/fs/cgroup/cgroup.controllers", F_OK) < 0) {
    say("/sys/fs/cgroup is not cgroup v2, so executions get no cgroups");
    return false;
  }
  // One write for each controller, because a write that names a missing controller enables none.
  enable_controller("+cpu");
  enable_controller("+memory");
  enable_controller("+pids");
  if (mkdir(AGENT_CGROUP, 0755) == 0 || errno == EEXIST) return true;
  say("cannot create %s: %m", AGENT_CGROUP);
  return false;
}
