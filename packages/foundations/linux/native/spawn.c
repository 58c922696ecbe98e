// Starts processes on a thread pool of its own, because a start can hang in the kernel (on a dead NFS or FUSE mount)
// and must stall neither the event loop nor libuv's four workers. child.c has the code that runs in the child.
#include "addon.h"
#include "child.h"
#include "thread.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

// When this many starts hang at once, new ones wait in the queue until their deadline.
#define MAX_THREADS 64
#define THREAD_STACK_BYTES (256 * 1024)

typedef struct job {
  struct job *next;
  int64_t id;
  child_t child;
  progress_t own_progress;
  int pid;
  napi_threadsafe_function done;
  char **lists[4];
} job_t;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t work = PTHREAD_COND_INITIALIZER;
static job_t *queued, **queue_end = &queued, *running;
static int threads, unfinished;
static int64_t last_id;

// Copies a run of NUL-terminated strings into one allocation. The result is an array with one spare slot, a pointer to
// each string, and NULL.
static char **copy_strings(bytes_t text) {
  size_t count = 0;
  for (size_t i = 0; i < text.length; i++) count += text.data[i] == '\0';
  char **list = malloc((count + 2) * sizeof *list + text.length);
  if (!list) return NULL;
  char *copy = (char *)(list + count + 2);
  if (text.length) memcpy(copy, text.data, text.length);
  for (size_t i = 1; i <= count; i++, copy += strlen(copy) + 1) list[i] = copy;
  list[count + 1] = NULL;
  return list;
}

static void *copy_array(bytes_t array, size_t width) {
  void *copy = malloc(array.length * width + 1);
  return copy && array.length ? memcpy(copy, array.data, array.length * width) : copy;
}

static void job_free(job_t *job) {
  for (int i = 0; i < 4; i++) free(job->lists[i]);
  free(job->child.credentials);
  free(job->child.rlimits);
  free(job);
}

static job_t **find(job_t **link, int64_t id) {
  while (*link && (*link)->id != id) link = &(*link)->next;
  return link;
}

static job_t *dequeue(job_t **link) {
  job_t *job = *link;
  *link = job->next;
  if (!*link) queue_end = link;
  return job;
}

static void report(napi_env env, napi_value callback, void *context, void *data) {
  (void)context;
  job_t *job = data;
  progress_t *progress = job->child.progress;
  if (env) {
    napi_value outcome[] = {js_number(env, progress->error), js_number(env, job->pid), js_number(env, job->child.pidfd),
                            js_number(env, progress->step), js_number(env, progress->path_index)};
    napi_call_function(env, callback, callback, 5, outcome, NULL);
  }
  job_free(job);
}

static void finish(job_t *job) {
  napi_threadsafe_function done = job->done;
  if (napi_call_threadsafe_function(done, job, napi_tsfn_nonblocking) == napi_ok) {
    napi_release_threadsafe_function(done, napi_tsfn_release);
  }
}

static void *serve(void *unused) {
  for (;;) {
    pthread_mutex_lock(&lock);
    while (!queued) pthread_cond_wait(&work, &lock);
    job_t *job = dequeue(&queued);
    job->next = running;
    running = job;
    pthread_mutex_unlock(&lock);

    job->pid = child_start(&job->child);
    bool failed_before_exec = job->pid > 0 && job->child.progress->error && !job->child.sibling;
    if (failed_before_exec) waitpid(job->pid, NULL, 0);

    pthread_mutex_lock(&lock);
    *find(&running, job->id) = job->next;
    unfinished--;
    pthread_mutex_unlock(&lock);
    if (failed_before_exec) close(job->child.pidfd);
    finish(job);
  }
  return unused;
}

static int add_thread(void) {
  int error = thread_start(serve, THREAD_STACK_BYTES);
  if (!error) threads++;
  return error;
}

// Returns the job's id, or minus an errno.
static int64_t submit(job_t *job) {
  pthread_mutex_lock(&lock);
  int error = unfinished >= threads && threads < MAX_THREADS ? add_thread() : 0;
  int64_t id = threads ? ++last_id : -error;
  if (threads) {
    job->id = id;
    *queue_end = job;
    queue_end = &job->next;
    unfinished++;
  }
  pthread_mutex_unlock(&lock);
  pthread_cond_signal(&work);
  return id;
}

EXPORT(spawn) {
  call_t call = call_begin(env, info);
  bytes_t texts[4]; // paths, argv, envp, cwd
  for (int i = 0; i < 4; i++) {
    texts[i] = arg_array(&call, napi_uint8_array);
    bool ended = texts[i].length ? texts[i].data[texts[i].length - 1] == '\0' : i == 2;
    call_require(&call, ended, "expected strings that each end in NUL");
  }
  child_t child = {.pidfd = -1};
  for (int fd = 0; fd < 3; fd++) child.stdio[fd] = (int)arg_integer(&call, -1, INT32_MAX);
  child.cgroup = (int)arg_integer(&call, -1, INT32_MAX);
  child.flags = (int)arg_integer(&call, 0, FLAG_TERMINAL | FLAG_RESET_OOM_SCORE);
  bytes_t credentials = arg_array(&call, napi_uint32_array);
  bytes_t rlimits = arg_array(&call, napi_biguint64_array);
  bytes_t progress = arg_array(&call, napi_int32_array);
  napi_value callback = arg_function(&call);
  call_require(&call, progress.length == 0 || progress.length * sizeof(int) == sizeof(progress_t),
               "expected no progress, or room for it");
  call_require(&call, credentials.length != 1, "expected a uid and a gid");
  call_require(&call, rlimits.length % 3 == 0, "expected three numbers for each rlimit");
  if (!call.ok) return NULL;

  job_t *job = calloc(1, sizeof *job);
  if (!job) return js_number(env, -ENOMEM);
  child.credentials = copy_array(credentials, sizeof(uint32_t));
  child.credential_count = credentials.length;
  child.rlimits = copy_array(rlimits, sizeof(uint64_t));
  child.rlimit_count = rlimits.length;
  child.sibling = progress.length > 0;
  child.progress = child.sibling ? (progress_t *)progress.data : &job->own_progress;
  child.progress->pid = 0;
  child.progress->step = STEP_PROGRAM;
  child.progress->path_index = -1;
  job->child = child;
  bool copied = child.credentials && child.rlimits;
  for (int i = 0; i < 4; i++) copied &= (job->lists[i] = copy_strings(texts[i])) != NULL;

  int64_t id = -ENOMEM;
  napi_value name;
  if (copied && napi_create_string_latin1(env, "spawn", NAPI_AUTO_LENGTH, &name) == napi_ok &&
      napi_create_threadsafe_function(env, callback, NULL, name, 0, 1, NULL, NULL, NULL, report, &job->done) ==
          napi_ok) {
    job->child.paths = job->lists[0] + 1;
    job->child.argv = job->lists[1] + 1;
    job->child.envp = job->lists[2] + 1;
    job->child.cwd = job->lists[3][1];
    id = submit(job);
    if (id < 0) napi_release_threadsafe_function(job->done, napi_tsfn_release);
  }
  if (id < 0) job_free(job);
  return js_number(env, (double)id);
}

// Returns only if it fails.
EXPORT(execve) {
  call_t call = call_begin(env, info);
  bytes_t texts[3]; // path, argv, envp
  for (int i = 0; i < 3; i++) {
    texts[i] = arg_array(&call, napi_uint8_array);
    call_require(&call, texts[i].length && texts[i].data[texts[i].length - 1] == '\0', "expected strings that each end in NUL");
  }
  if (!call.ok) return NULL;
  char **argv = copy_strings(texts[1]), **envp = copy_strings(texts[2]);
  napi_value result = js_result(env, argv && envp ? execve(texts[0].data, argv + 1, envp + 1) : -1);
  free(argv);
  free(envp);
  return result;
}

EXPORT(abortSpawn) {
  call_t call = call_begin(env, info);
  int64_t id = arg_integer(&call, 1, 1LL << 53);
  if (!call.ok) return NULL;

  pthread_mutex_lock(&lock);
  job_t **link = find(&queued, id);
  job_t *waiting = *link ? dequeue(link) : NULL;
  job_t *started = *find(&running, id);
  if (waiting) unfinished--;
  // The kernel stores the pidfd before the child first runs.
  int pidfd = started ? __atomic_load_n(&started->child.pidfd, __ATOMIC_RELAXED) : -1;
  if (pidfd >= 0) syscall(SYS_pidfd_send_signal, pidfd, SIGKILL, NULL, 0);
  pthread_mutex_unlock(&lock);

  if (waiting) {
    waiting->child.progress->error = ECANCELED;
    finish(waiting);
  }
  return NULL;
}
