// A name service with one user and one group, which /etc/passwd and /etc/group do not have. It hangs when it is asked
// about the user "slow", or about the groups of the user "stuck".
#include <grp.h>
#include <nss.h>
#include <pwd.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

static const struct passwd ada = {"ada", "x", 70001, 70001, "", "/home/ada", "/bin/ada-shell"};
static char *members[] = {"ada", "dev", NULL};
static const struct group staff = {"directory staff", "x", 70002, members};

enum nss_status _nss_directory_getpwnam_r(const char *name, struct passwd *result) {
  if (strcmp(name, "slow") == 0) pause();
  *result = ada;
  return strcasecmp(name, "ada") == 0 ? NSS_STATUS_SUCCESS : NSS_STATUS_NOTFOUND;
}

enum nss_status _nss_directory_getpwuid_r(uid_t uid, struct passwd *result) {
  *result = ada;
  return uid == ada.pw_uid ? NSS_STATUS_SUCCESS : NSS_STATUS_NOTFOUND;
}

enum nss_status _nss_directory_getgrnam_r(const char *name, struct group *result) {
  *result = staff;
  return strcmp(name, staff.gr_name) == 0 ? NSS_STATUS_SUCCESS : NSS_STATUS_NOTFOUND;
}

// This never grows the array of gids, because getent passes one with room to spare.
enum nss_status _nss_directory_initgroups_dyn(const char *name, gid_t primary, long *count, long *size, gid_t **gids) {
  (void)primary;
  if (strcmp(name, "stuck") == 0) pause();
  if (*count == *size || (strcmp(name, "ada") != 0 && strcmp(name, "dev") != 0)) return NSS_STATUS_NOTFOUND;
  (*gids)[(*count)++] = staff.gr_gid;
  return NSS_STATUS_SUCCESS;
}
