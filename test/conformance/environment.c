/* Attributes, names, info objects, errors and their handlers. */
#include "test/harness/conformance.h"

/* Values are letters of this text, and callbacks append what they see to the log. */
static char letters[] = "abcdefgh";
static const char *seen;
static int verdict;

static int copy_next(MPI_Comm comm, int keyval, void *state, void *value, void *copy, int *flag)
{
    CHECK(comm != MPI_COMM_NULL && keyval != MPI_KEYVAL_INVALID && state == &verdict);
    *(char **)copy = (char *)value + 1;
    *flag = true;
    return verdict;
}

static int note_deletion(MPI_Comm comm, int keyval, void *value, void *state)
{
    CHECK(comm != MPI_COMM_NULL && keyval != MPI_KEYVAL_INVALID);
    seen = test_format("%s%c", seen, *(char *)value);
    return state ? verdict : MPI_SUCCESS;
}

static char letter_of(MPI_Comm comm, int keyval)
{
    char *value;
    int flag;
    MPI_Comm_get_attr(comm, keyval, &value, &flag);
    return (char)(flag ? *value : '-');
}

TEST(attributes, callbacks_run_at_dup_replacement_and_free)
{
    int keys[3];
    MPI_Comm comm, copy;
    seen = "";
    verdict = MPI_SUCCESS;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Comm_create_keyval(copy_next, note_deletion, &keys[0], &verdict);
    MPI_Comm_create_keyval(MPI_COMM_DUP_FN, note_deletion, &keys[1], NULL);
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, note_deletion, &keys[2], NULL);
    MPI_Comm_set_attr(comm, keys[0], &letters[7]);
    for (size_t i = 0; i < 3; i++)
        MPI_Comm_set_attr(comm, keys[i], &letters[2 * i]);
    CHECK_STR(seen, "h");

    MPI_Comm_dup(comm, &copy);
    CHECK(letter_of(copy, keys[0]) == 'b' && letter_of(copy, keys[1]) == 'c');
    CHECK_EQ(letter_of(copy, keys[2]), '-');
    MPI_Comm_delete_attr(copy, keys[0]);
    for (int i = 0; i < 3; i++)
        MPI_Comm_free_keyval(&(int){keys[i]});
    MPI_Comm_free_keyval(&keys[0]); /* again, while an attribute still uses it */
    MPI_Comm_free(&copy);
    MPI_Comm_free(&comm);
    CHECK_STR(seen, "hbceca");
}

TEST(attributes, a_callback_can_refuse)
{
    test_errors_return();
    int key;
    MPI_Comm comm, copy;
    seen = "";
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Comm_create_keyval(copy_next, note_deletion, &key, &verdict);
    MPI_Comm_set_attr(comm, key, letters);
    verdict = MPI_ERR_OTHER;
    CHECK_ERROR(MPI_Comm_dup(comm, &copy), MPI_ERR_OTHER);
    CHECK(copy == MPI_COMM_NULL);
    CHECK_ERROR(MPI_Comm_free(&comm), MPI_ERR_OTHER);
    CHECK_EQ(letter_of(comm, key), 'a');
    CHECK_ERROR(MPI_Type_set_attr(MPI_INT, key, letters), MPI_ERR_KEYVAL);
    CHECK_ERROR(MPI_Comm_set_attr(comm, MPI_TAG_UB, letters), MPI_ERR_KEYVAL);
    verdict = MPI_SUCCESS;
    MPI_Comm_free(&comm);
    MPI_Comm_free_keyval(&key);
}

TEST(attributes, datatypes_carry_them_and_the_job_has_its_own)
{
    int key, flag, *value;
    MPI_Datatype first, second;
    MPI_Type_create_keyval(MPI_TYPE_DUP_FN, MPI_TYPE_NULL_DELETE_FN, &key, NULL);
    MPI_Type_dup(MPI_INT, &first);
    MPI_Type_set_attr(first, key, &world_rank);
    MPI_Type_dup(first, &second);
    MPI_Type_free(&first);
    MPI_Type_get_attr(second, key, &value, &flag);
    CHECK(flag && value == &world_rank);
    MPI_Type_free(&second);
    MPI_Type_free_keyval(&key);

    MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_TAG_UB, &value, &flag);
    CHECK(flag && *value >= 32767);
    CHECK_EQ(MPI_Sendrecv(NULL, 0, MPI_INT, 0, *value, NULL, 0, MPI_INT, 0, *value, MPI_COMM_SELF,
                          MPI_STATUS_IGNORE),
             MPI_SUCCESS);
}

TEST(environment, names_are_trimmed_and_not_inherited)
{
    char name[MPI_MAX_OBJECT_NAME];
    int length;
    MPI_Comm comm;
    MPI_Comm_get_name(MPI_COMM_SELF, name, &length);
    CHECK_STR(name, "MPI_COMM_SELF");
    MPI_Comm_dup(MPI_COMM_SELF, &comm);
    MPI_Comm_get_name(comm, name, &length);
    CHECK_EQ(length, 0);
    MPI_Comm_set_name(comm, " inner ring  ");
    MPI_Comm_get_name(comm, name, &length);
    CHECK_STR(name, " inner ring");
    MPI_Comm_set_name(comm, test_format("%0500d", 1));
    MPI_Comm_get_name(comm, name, &length);
    CHECK_EQ(length, MPI_MAX_OBJECT_NAME - 1);
    CHECK(MPI_Comm_fromint(MPI_Comm_toint(comm)) == comm);
    MPI_Comm_free(&comm);
}

TEST(environment, info_objects_keep_keys_in_order)
{
    MPI_Info info, copy;
    char text[MPI_MAX_INFO_KEY + 1];
    int flag, number;
    MPI_Info_create(&info);
    MPI_Info_set(info, "first", "1");
    MPI_Info_set(info, "second", "old");
    MPI_Info_set(info, "third", "3");
    MPI_Info_set(info, "second", "replaced");
    MPI_Info_delete(info, "first");
    MPI_Info_dup(info, &copy);
    MPI_Info_free(&info);

    MPI_Info_get_nkeys(copy, &number);
    MPI_Info_get_nthkey(copy, 1, text);
    CHECK(number == 2 && strcmp(text, "third") == 0);
    MPI_Info_get(copy, "second", 3, text, &flag);
    CHECK_STR(text, "rep");
    number = 3;
    MPI_Info_get_string(copy, "second", &number, text, &flag);
    CHECK(flag && number == 9 && strcmp(text, "re") == 0);
    MPI_Info_get_valuelen(copy, "first", &number, &flag);
    CHECK(!flag && number == 9);

    test_errors_return();
    CHECK_ERROR(MPI_Info_delete(copy, "first"), MPI_ERR_INFO_NOKEY);
    CHECK_ERROR(MPI_Info_set(copy, test_format("%0300d", 1), "x"), MPI_ERR_INFO_KEY);
    CHECK_ERROR(MPI_Info_set(copy, "x", test_format("%02000d", 1)), MPI_ERR_INFO_VALUE);
    CHECK_ERROR(MPI_Info_get_nkeys(info, &number), MPI_ERR_INFO);
    MPI_Info_free(&copy);
}

static MPI_Comm failed_comm;
static int failed_code;

static void note_failure(MPI_Comm *comm, int *code, ...)
{
    failed_comm = *comm;
    failed_code = *code;
}

TEST(errors, a_handler_is_inherited_and_outlives_its_handle)
{
    MPI_Errhandler handler, found;
    MPI_Comm parent, child;
    MPI_Comm_create_errhandler(note_failure, &handler);
    MPI_Comm_dup(MPI_COMM_WORLD, &parent);
    MPI_Comm_set_errhandler(parent, handler);
    MPI_Comm_split(parent, 0, 0, &child);
    MPI_Comm_get_errhandler(child, &found);
    CHECK(found == handler);
    MPI_Errhandler_free(&found);
    MPI_Errhandler_free(&handler);
    MPI_Comm_free(&parent);

    CHECK_ERROR(MPI_Send(NULL, 0, MPI_INT, world_size, 0, child), MPI_ERR_RANK);
    CHECK(failed_comm == child);
    CHECK_ERROR(failed_code, MPI_ERR_RANK);
    char text[MPI_MAX_ERROR_STRING];
    int length;
    MPI_Error_string(failed_code, text, &length);
    CHECK_CONTAINS(text, test_format("rank %d", world_size));
    CHECK_EQ(MPI_Comm_call_errhandler(child, MPI_ERR_IO), MPI_SUCCESS);
    CHECK_EQ(failed_code, MPI_ERR_IO);
    MPI_Comm_free(&child);
}

TEST(errors, a_program_adds_classes_and_codes)
{
    int class, code, flag, length, *last;
    char text[MPI_MAX_ERROR_STRING];
    MPI_Add_error_class(&class);
    MPI_Add_error_code(class, &code);
    MPI_Add_error_string(code, "the solver diverged");
    CHECK_ERROR(code, class);
    MPI_Error_string(code, text, &length);
    CHECK_STR(text, "the solver diverged");
    MPI_Error_string(class, text, &length);
    CHECK_EQ(length, 0);
    MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_LASTUSEDCODE, &last, &flag);
    CHECK(flag && *last >= class && class > MPI_ERR_LASTCODE);

    test_errors_return();
    CHECK_ERROR(MPI_Add_error_string(MPI_ERR_ARG, "mine"), MPI_ERR_ARG);
    CHECK_ERROR(MPI_Remove_error_class(class), MPI_ERR_ARG);
    CHECK_EQ(MPI_Remove_error_string(code), MPI_SUCCESS);
    CHECK_EQ(MPI_Remove_error_code(code), MPI_SUCCESS);
    CHECK_EQ(MPI_Remove_error_class(class), MPI_SUCCESS);
    CHECK_ERROR(MPI_Error_class(code, &class), MPI_ERR_ARG);
}

TEST(environment, memory_clocks_and_tools_answer)
{
    double start = MPI_Wtime();
    char *memory;
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, "mpi_minimum_memory_alignment", "65536");
    MPI_Alloc_mem(100, info, &memory);
    CHECK_EQ((uintptr_t)memory % 65536, 0);
    MPI_Free_mem(memory);
    MPI_Info_free(&info);
    CHECK(MPI_Wtime() >= start && MPI_Wtick() > 0 && MPI_Wtick() < 0.1);

    int number;
    MPI_Query_thread(&number);
    CHECK_EQ(number == MPI_THREAD_MULTIPLE, test_threads);
    CHECK_EQ(MPI_T_init_thread(MPI_THREAD_SINGLE, &number), MPI_SUCCESS);
    CHECK_EQ(MPI_T_cvar_get_index("no such variable", &number), MPI_T_ERR_INVALID_NAME);
    CHECK_EQ(MPI_T_finalize(), MPI_SUCCESS);
    CHECK_EQ(MPI_T_cvar_get_num(&number), MPI_T_ERR_NOT_INITIALIZED);
}
