/* Under the default handler a mistake ends the job with one message: rank, call and cause. */
#include "test/harness/command.h"

TEST(misuse, names_the_rank_the_call_and_the_cause)
{
    static const struct {
        const char *mistake, *call, *cause;
    } cases[] = {
        {"rank", "MPI_Send", "77"},
        {"tag", "MPI_Isend", "-77"},
        {"count", "MPI_Recv", "-77"},
        {"buffer", "MPI_Ssend", "NULL"},
        {"root", "MPI_Bcast", "77"},
        {"operation", "MPI_Allreduce", "MPI_BAND"},
        {"uncommitted", "MPI_Send", "MPI_Type_commit"},
        {"freed", "MPI_Barrier", "communicator"},
        {"request", "MPI_Wait", "request"},
        {"started", "MPI_Start", "active"},
        {"truncated", "MPI_Recv", "4 bytes"},
        {"unattached", "MPI_Bsend", "MPI_Buffer_attach"},
        {"twice", "MPI_Init", "only once"},
        {"late", "MPI_Send", "MPI_Finalize"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        struct outcome result = run(30, "mpirun -n 3 misuse %s", cases[i].mistake);
        CHECK(result.status != 0);
        CHECK_STR(result.out, "");
        CHECK_CONTAINS(result.err, "weft: rank 1 on ");
        CHECK_CONTAINS(result.err, test_format("in %s: ", cases[i].call));
        CHECK_CONTAINS(result.err, cases[i].cause);
        CHECK_EQ(count_of(result.err, "weft: "), 1);
    }
}

TEST(misuse, made_by_all_ranks_is_told_once)
{
    struct outcome result = run(30, "mpirun -n 4 misuse early");
    CHECK(result.status != 0);
    CHECK_EQ(count_of(result.err, "MPI_Comm_rank"), 1);
    CHECK_CONTAINS(result.err, "MPI_Init");
}
