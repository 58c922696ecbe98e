// Replaces the content of a file in /etc, even when the root file system is read-only.
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

#include "init.h"

// Where a replacement for /etc is assembled before it is mounted over the real one.
#define DRAFT_ETC RUN_FOLDER "/etc"

static bool write_file(const char *path, const char *content) {
  FILE *file = fopen(path, "we");
  if (!file) return false;
  bool written = fputs(content, file) >= 0;
  return fclose(file) == 0 && written;
}

// A symbolic link is replaced and never followed, because it may dangle or point to a file that another program owns.
static bool replace_on_disk(const char *path, const char *content) {
  char draft[PATH_MAX];
  snprintf(draft, sizeof draft, "%s.guestwire", path);
  mkdir("/etc", 0755);
  unlink(draft);
  if (write_file(draft, content) && rename(draft, path) == 0) return true;
  unlink(draft);
  return false;
}

// Makes an entry of /etc appear in the replacement: a symbolic link is copied, and anything else is bind-mounted.
static bool mirror_entry(const char *name) {
  char original[PATH_MAX], mirror[PATH_MAX], target[PATH_MAX] = "";
  struct stat status;
  snprintf(original, sizeof original, "/etc/%s", name);
  snprintf(mirror, sizeof mirror, DRAFT_ETC "/%s", name);
  if (lstat(original, &status) < 0) return false;
  if (S_ISLNK(status.st_mode)) return readlink(original, target, sizeof target - 1) > 0 && symlink(target, mirror) == 0;
  bool created = S_ISDIR(status.st_mode) ? mkdir(mirror, 0755) == 0 : write_file(mirror, "");
  return created && mount(original, mirror, NULL, MS_BIND | MS_REC, NULL) == 0;
}

static bool mirror_etc(void) {
  DIR *etc = opendir("/etc");
  if (!etc) return false;
  bool ok = true;
  for (struct dirent *entry; ok && (entry = readdir(etc));) {
    if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0) ok = mirror_entry(entry->d_name);
  }
  closedir(etc);
  return ok;
}

// A bind mount needs an existing file to cover. To add a file, all of /etc is therefore covered by a replacement that
// has one more entry. An overlay would need a kernel module, and would hide mounts below /etc, such as systemd's
// machine-id.
static bool add_to_read_only_etc(const char *name, const char *content) {
  char path[PATH_MAX];
  snprintf(path, sizeof path, DRAFT_ETC "/%s", name);
  mkdir(DRAFT_ETC, 0755);
  if (mount("tmpfs", DRAFT_ETC, "tmpfs", MS_NOSUID | MS_NODEV, "mode=755") < 0) return false;
  // The draft is made private. If it were a shared mount, unmounting it below would also empty the copy on /etc.
  bool ok = mount(NULL, DRAFT_ETC, NULL, MS_PRIVATE, NULL) == 0 && mirror_etc() && write_file(path, content) &&
            mount(NULL, DRAFT_ETC, NULL, MS_REMOUNT | MS_RDONLY, NULL) == 0 &&
            mount(DRAFT_ETC, "/etc", NULL, MS_BIND | MS_REC, NULL) == 0;
  int cause = errno;
  mount(NULL, DRAFT_ETC, NULL, MS_PRIVATE | MS_REC, NULL);
  umount2(DRAFT_ETC, MNT_DETACH);
  errno = cause;
  return ok;
}

static bool replace_by_mount(const char *path, const char *name, const char *content) {
  if (!make_run_folder()) return false;
  // Given a path, mount follows a symbolic link. Given an O_PATH descriptor of the link, it covers the link itself.
  int fd = open(path, O_PATH | O_NOFOLLOW | O_CLOEXEC);
  if (fd < 0) return errno == ENOENT && add_to_read_only_etc(name, content);
  char source[PATH_MAX], target[32];
  snprintf(source, sizeof source, RUN_FOLDER "/%s", name);
  snprintf(target, sizeof target, "/proc/self/fd/%d", fd);
  bool ok = write_file(source, content) && mount(source, target, NULL, MS_BIND, NULL) == 0;
  close(fd);
  return ok;
}

bool make_run_folder(void) { return mkdir(RUN_FOLDER, 0755) == 0 || errno == EEXIST; }

bool replace_etc_file(const char *name, const char *content) {
  char path[64];
  snprintf(path, sizeof path, "/etc/%s", name);
  if (replace_on_disk(path, content) || replace_by_mount(path, name, content)) return true;
  say("cannot write %s, or mount a file there: %m", path);
  return false;
}
