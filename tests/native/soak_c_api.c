/* soak_c_api PACKAGE RUNS CYCLES: prints private memory in KiB, threads and descriptors before and
 * after the runs, and then the open and close cycles. The package is FailIfNegative, Positive,
 * AddOne and NEG on float32[-1]. */
#include <dirent.h>
#include <nnpkg.h>
#include <stdlib.h>

#define REQUIRE(condition) ((condition) ? (void)0 : (printf("failed: %s\n", #condition), exit(1)))

static const char *package;
static nnfw_session *lasting;

static nnfw_session *open_session(void) {
  nnfw_session *session;
  REQUIRE(!nnfw_create_session(&session) && !nnpkg_trust(session, NNPKG_TRUST_ANY));
  REQUIRE(!nnfw_load_model_from_file(session, package) && !nnfw_prepare(session));
  return session;
}

/* Of 1,000 turns, one fails in a kernel, one has too small a buffer, one is on a thread, and 20
 * resize. */
static void exercise(nnfw_session *session, long turn) {
  float x[64], y[64] = {0};
  const nnfw_tensorinfo info = {NNFW_TYPE_TENSOR_FLOAT32, 1, {(int32_t)(3 + turn / 50 % 40)}};
  const long kind = turn % 1000;
  for (int i = 0; i < 64; ++i) x[i] = kind == 10 ? -1 : 1;
  REQUIRE(!nnfw_set_input_tensorinfo(session, 0, &info));
  REQUIRE(!nnfw_set_input(session, 0, info.dtype, x, sizeof x));
  REQUIRE(!nnfw_set_output(session, 0, info.dtype, y, kind == 20 ? 4 : sizeof y));
  REQUIRE(kind != 30 || !nnfw_run_async(session));
  const int status = kind == 30 ? nnfw_await(session) : nnfw_run(session);
  REQUIRE(status == (kind == 10 ? 1 : kind == 20 ? 5 : 0));
  REQUIRE(status || y[info.dims[0] - 1] == -2);
}

static void run(long turn) { exercise(lasting, turn); }

static void cycle(long turn) {
  nnfw_session *session = open_session();
  for (long step = 0; step <= 50; step += 10) exercise(session, turn % 7 ? 0 : step);
  nnfw_close_session(session);
}

static void print_usage(void) {
  char line[256];
  long memory = 0, threads = 0, descriptors = 0;
  FILE *status = fopen("/proc/self/status", "r");
  while (fgets(line, sizeof line, status))
    if (!sscanf(line, "RssAnon: %ld", &memory)) sscanf(line, "Threads: %ld", &threads);
  fclose(status);
  DIR *folder = opendir("/proc/self/fd");
  while (readdir(folder)) ++descriptors;
  closedir(folder);
  printf("%ld %ld %ld\n", memory, threads, descriptors);
}

static void watch(void (*action)(long), long count) {
  for (long turn = 0; turn < count / 5; ++turn) action(turn);
  print_usage();
  for (long turn = 0; turn < count; ++turn) action(turn);
  print_usage();
}

int main(int argc, char **argv) {
  REQUIRE(argc == 4);
  package = argv[1];
  lasting = open_session();
  watch(run, atol(argv[2]));
  nnfw_close_session(lasting);
  watch(cycle, atol(argv[3]));
  return 0;
}
