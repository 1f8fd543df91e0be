/* The main function of conformance tests. Rank 0 reports; a failure on any rank ends the job. */
#include "test/harness/conformance.h"
#include "test/harness/runner.h"

#include <stdio.h>
#include <stdlib.h>

int world_rank, world_size;
bool test_threads;

int test_error_class(int code)
{
    int class;
    MPI_Error_class(code, &class);
    return class;
}

static void make_errors_fatal(void *unused)
{
    (void)unused;
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_ARE_FATAL);
}

void test_errors_return(void)
{
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    test_defer(make_errors_fatal, NULL);
}

static void wait_for_all(void)
{
    MPI_Barrier(MPI_COMM_WORLD);
}

/* The other ranks would wait for ever for one that left its test early. */
static void end_job(const struct test_case *test, const struct test_result *result)
{
    fprintf(stderr, "%s:%d: %s.%s failed on rank %d of %d: %s\n", result->file, result->line,
            test->suite, test->name, world_rank, world_size, result->text);
    MPI_Abort(MPI_COMM_WORLD, 1);
    abort(); /* another library's MPI_Abort may return */
}

int main(int argc, char **argv)
{
    int kept = 1;
    for (int i = 1; i < argc; i++) {
        if (strcmp(argv[i], "--threads") == 0)
            test_threads = true;
        else
            argv[kept++] = argv[i];
    }

    int provided;
    MPI_Init_thread(NULL, NULL, test_threads ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE, &provided);
    if (test_threads && provided != MPI_THREAD_MULTIPLE) {
        fprintf(stderr, "the library does not provide MPI_THREAD_MULTIPLE\n");
        MPI_Abort(MPI_COMM_WORLD, 1);
    }
    MPI_Comm_rank(MPI_COMM_WORLD, &world_rank);
    MPI_Comm_size(MPI_COMM_WORLD, &world_size);

    test_hooks = (struct test_hooks){.after = wait_for_all, .failed = end_job};
    int status = test_main(kept, argv, world_rank != 0);
    MPI_Finalize();
    return status;
}
