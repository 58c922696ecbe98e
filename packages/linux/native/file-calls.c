// Makes file system calls on threads of its own, each job with its own credentials. A call can hang
// in the kernel (a dead NFS or FUSE mount), and must stall neither the event loop nor libuv's four
// workers, which Node also waits for at its exit.
#include "addon.h"
#include "thread.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

// Past this many hung calls, new ones queue.
#define MAX_THREADS 256
#define THREAD_STACK_BYTES (128 * 1024)
#define IDLE_SECONDS 5
#define CALL_ARGUMENTS 5
// No system call: it stores the result of the step before it at the address in its argument.
#define KEEP_RESULT (-1)

// In the order of NAMES in src/file-calls.ts.
static const long NUMBERS[] = {
    SYS_openat,      SYS_close,       SYS_read,        SYS_lseek,       SYS_pwrite64,    SYS_fsync,
    SYS_statx,       SYS_fstatfs,     SYS_faccessat2,  SYS_getdents64,  SYS_mkdirat,     SYS_symlinkat,
    SYS_readlinkat,  SYS_linkat,      SYS_renameat2,   SYS_unlinkat,    SYS_fchmod,      SYS_fchmodat,
    SYS_fchownat,    SYS_utimensat,   SYS_sendfile,    SYS_ftruncate,   SYS_fallocate,   SYS_mknodat,
    SYS_llistxattr,  SYS_flistxattr,  SYS_lgetxattr,   SYS_fgetxattr,   SYS_fsetxattr,   SYS_fremovexattr,
    KEEP_RESULT,
};

typedef struct {
  long number, arguments[CALL_ARGUMENTS], result;
} step_t;

typedef struct job {
  struct job *next;
  napi_threadsafe_function done;
  // Keeps alive the memory that the steps point to.
  napi_ref pinned;
  // Nothing, or a uid, a gid and the groups.
  uint32_t *credentials;
  size_t credential_count;
  bool keep_going;
  uint32_t count, made;
  step_t steps[];
} job_t;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t work = PTHREAD_COND_INITIALIZER;
static job_t *queued, **queue_end = &queued;
static int threads, unfinished;

// Raw calls change this thread alone, where libc's would change them all. The effective uid and not the
// fsuid, since /proc/sys goes by it and it drops every capability. The real and saved uids stay, so
// that the user can send the thread no signal.
static int become(const job_t *job) {
  const uint32_t *ids = job->credentials;
  if (syscall(SYS_setgroups, job->credential_count - 2, ids + 2) < 0 || syscall(SYS_setresgid, -1, ids[1], -1) < 0) {
    return -1;
  }
  return (int)syscall(SYS_setresuid, -1, ids[0], -1);
}

static void fail_calls(job_t *job, int error) {
  while (job->made < job->count) job->steps[job->made++].result = -error;
}

static void make_calls(job_t *job) {
  while (job->made < job->count) {
    step_t *step = &job->steps[job->made++];
    const long *a = step->arguments;
    if (step->number == KEEP_RESULT) {
      if (step > job->steps) *(volatile int32_t *)a[0] = (int32_t)(step->result = step[-1].result);
      continue;
    }
    // Every signal is blocked here, so nothing is interrupted.
    step->result = syscall(step->number, a[0], a[1], a[2], a[3], a[4]);
    if (step->result >= 0) continue;
    step->result = -errno;
    if (!job->keep_going) return;
  }
}

// False if the thread could not get its own credentials back.
static bool run(job_t *job) {
  if (!job->credential_count) {
    make_calls(job);
    return true;
  }
  bool usable = true;
  uid_t uid = geteuid();
  gid_t gid = getegid();
  int count = getgroups(0, NULL);
  gid_t *groups = malloc(((size_t)count + 1) * sizeof *groups);
  // Setting the groups that it has shows that the thread will be able to come back.
  if (!groups || getgroups(count, groups) < 0 || syscall(SYS_setgroups, count, groups) < 0) {
    fail_calls(job, errno);
  } else {
    if (become(job) == 0) make_calls(job);
    else fail_calls(job, errno);
    // No later job may run as this user.
    if (syscall(SYS_setresuid, -1, uid, -1) < 0 || syscall(SYS_setresgid, -1, gid, -1) < 0 ||
        syscall(SYS_setgroups, count, groups) < 0) {
      usable = false;
    }
  }
  free(groups);
  return usable;
}

static void report(napi_env env, napi_value callback, void *context, void *data) {
  (void)context;
  job_t *job = data;
  napi_value results;
  if (env && napi_create_array_with_length(env, job->made, &results) == napi_ok) {
    for (uint32_t i = 0; i < job->made; i++) {
      napi_set_element(env, results, i, js_number(env, (double)job->steps[i].result));
    }
    napi_delete_reference(env, job->pinned);
    napi_call_function(env, callback, callback, 1, &results, NULL);
  }
  free(job);
}

static void *serve(void *unused) {
  pthread_mutex_lock(&lock);
  for (bool usable = true; usable || queued;) {
    struct timespec until;
    clock_gettime(CLOCK_REALTIME, &until);
    until.tv_sec += IDLE_SECONDS;
    while (!queued && pthread_cond_timedwait(&work, &lock, &until) != ETIMEDOUT) continue;
    job_t *job = queued;
    // The last one stays: a guest that is out of processes could not make another.
    if (!job && threads == 1) continue;
    if (!job) break;
    if (!(queued = job->next)) queue_end = &queued;
    pthread_mutex_unlock(&lock);

    if (usable) usable = run(job);
    else fail_calls(job, EPERM);

    pthread_mutex_lock(&lock);
    unfinished--;
    napi_threadsafe_function done = job->done;
    pthread_mutex_unlock(&lock);
    if (napi_call_threadsafe_function(done, job, napi_tsfn_nonblocking) == napi_ok) {
      napi_release_threadsafe_function(done, napi_tsfn_release);
    }
    pthread_mutex_lock(&lock);
  }
  threads--;
  pthread_mutex_unlock(&lock);
  return unused;
}

static int add_thread(void) {
  int error = thread_start(serve, THREAD_STACK_BYTES);
  if (!error) threads++;
  return error;
}

static int submit(job_t *job) {
  pthread_mutex_lock(&lock);
  int error = unfinished >= threads && threads < MAX_THREADS ? add_thread() : 0;
  if (threads) {
    error = 0;
    *queue_end = job;
    queue_end = &job->next;
    unfinished++;
  }
  pthread_mutex_unlock(&lock);
  pthread_cond_signal(&work);
  return error;
}

// Reads `[index into NUMBERS, ...arguments]`, each argument an integer or a typed array.
static bool read_step(napi_env env, napi_value list, step_t *step) {
  uint32_t length, index;
  napi_value value;
  if (napi_get_array_length(env, list, &length) != napi_ok || length > CALL_ARGUMENTS + 1 ||
      napi_get_element(env, list, 0, &value) != napi_ok || napi_get_value_uint32(env, value, &index) != napi_ok ||
      index >= sizeof NUMBERS / sizeof *NUMBERS) {
    return false;
  }
  step->number = NUMBERS[index];
  for (uint32_t i = 1; i < length; i++) {
    int64_t number;
    void *data;
    if (napi_get_element(env, list, i, &value) != napi_ok) return false;
    if (napi_get_value_int64(env, value, &number) != napi_ok) {
      if (napi_get_typedarray_info(env, value, NULL, NULL, &data, NULL, NULL) != napi_ok) return false;
      number = (intptr_t)data;
    }
    step->arguments[i - 1] = number;
  }
  return true;
}

EXPORT(fileCalls) {
  call_t call = call_begin(env, info);
  napi_value steps = call.values[call.next++];
  uint32_t count = 0;
  call_require(&call, napi_get_array_length(env, steps, &count) == napi_ok, "expected a list of calls");
  bytes_t credentials = arg_array(&call, napi_uint32_array);
  bool keep_going = arg_integer(&call, 0, 1);
  napi_value callback = arg_function(&call);
  call_require(&call, credentials.length != 1, "expected a uid and a gid");
  if (!call.ok) return NULL;

  job_t *job = calloc(1, sizeof *job + count * sizeof(step_t) + credentials.length * sizeof(uint32_t));
  if (!job) return js_number(env, -ENOMEM);
  job->count = count;
  job->keep_going = keep_going;
  job->credentials = (uint32_t *)(job->steps + count);
  job->credential_count = credentials.length;
  if (credentials.length) memcpy(job->credentials, credentials.data, credentials.length * sizeof(uint32_t));
  for (uint32_t i = 0; i < count && call.ok; i++) {
    napi_value list;
    call_require(&call, napi_get_element(env, steps, i, &list) == napi_ok && read_step(env, list, &job->steps[i]),
                 "expected a call's number and its arguments");
  }

  int error = ENOMEM;
  napi_value name;
  if (call.ok && napi_create_string_latin1(env, "fileCalls", NAPI_AUTO_LENGTH, &name) == napi_ok &&
      napi_create_reference(env, steps, 1, &job->pinned) == napi_ok) {
    if (napi_create_threadsafe_function(env, callback, NULL, name, 0, 1, NULL, NULL, NULL, report, &job->done) ==
        napi_ok) {
      error = submit(job);
      if (error) napi_release_threadsafe_function(job->done, napi_tsfn_release);
    }
    if (error) napi_delete_reference(env, job->pinned);
  }
  if (error) free(job);
  return call.ok ? js_number(env, -error) : NULL;
}
