/* Attributes are copied and deleted through their callbacks, also when those fail or call MPI.
 *
 * abi: all
 * ranks: 1
 * portable: no
 */
#include "check.h"

static char deleted[32];
static int delete_result = MPI_SUCCESS;

static int copy_next_letter(MPI_Comm comm, int key, void *result, void *in, void *out, int *flag)
{
    (void)comm, (void)key;
    *(void **)out = (char *)in + 1;
    *flag = 1;
    return result ? *(int *)result : MPI_SUCCESS;
}

static int record_deletion(MPI_Comm comm, int key, void *value, void *extra)
{
    int size;
    (void)key, (void)extra;
    CHECK_EQ(MPI_Comm_size(comm, &size), MPI_SUCCESS);
    if (delete_result == MPI_SUCCESS)
        strncat(deleted, value, 1);
    return delete_result;
}

static void expect_deleted(const char *letters)
{
    CHECK_STR(deleted, letters);
    deleted[0] = 0;
}

static int create_key(MPI_Comm_copy_attr_function *copy, int *copy_result)
{
    int key;
    MPI_Comm_create_keyval(copy, record_deletion, &key, copy_result);
    return key;
}

static int get_letter(MPI_Comm comm, int key)
{
    char *value;
    int found;
    CHECK_EQ(MPI_Comm_get_attr(comm, key, &value, &found), MPI_SUCCESS);
    return found ? *value : 0;
}

static void test_copy_callbacks(void)
{
    int custom = create_key(copy_next_letter, NULL), same = create_key(MPI_COMM_DUP_FN, NULL);
    int dropped = create_key(MPI_COMM_NULL_COPY_FN, NULL), freed = custom;
    MPI_Comm comm, copy;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Comm_set_attr(comm, custom, "x");
    MPI_Comm_set_attr(comm, custom, "ab");
    expect_deleted("x");
    MPI_Comm_set_attr(comm, same, "s");
    MPI_Comm_set_attr(comm, dropped, "d");
    MPI_Comm_free_keyval(&freed);
    CHECK_EQ(freed, MPI_KEYVAL_INVALID);
    CHECK(create_key(MPI_COMM_DUP_FN, NULL) != custom);
    MPI_Comm_dup(comm, &copy);
    CHECK_EQ(get_letter(copy, custom), 'b');
    CHECK_EQ(get_letter(copy, same), 's');
    CHECK_EQ(get_letter(copy, dropped), 0);
    MPI_Comm_delete_attr(copy, custom);
    MPI_Comm_free(&copy);
    MPI_Comm_free(&comm);
    expect_deleted("bsdsa");
    CHECK_CLASS(MPI_Comm_set_attr(MPI_COMM_WORLD, custom, "x"), MPI_ERR_KEYVAL);
}

static void test_failing_callbacks(void)
{
    int failure;
    MPI_Comm comm, copy;
    MPI_Add_error_class(&failure);
    int good = create_key(copy_next_letter, NULL), bad = create_key(copy_next_letter, &failure);
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Comm_set_attr(comm, good, "gh");
    MPI_Comm_set_attr(comm, bad, "bc");
    copy = comm;
    CHECK_EQ(MPI_Comm_dup(comm, &copy), failure);
    CHECK(copy == MPI_COMM_NULL);
    expect_deleted("h");
    delete_result = MPI_ERR_IO;
    CHECK_EQ(MPI_Comm_set_attr(comm, good, "x"), MPI_ERR_IO);
    CHECK_EQ(MPI_Comm_delete_attr(comm, good), MPI_ERR_IO);
    CHECK_EQ(MPI_Comm_free(&comm), MPI_ERR_IO);
    CHECK_EQ(get_letter(comm, good), 'g');
    delete_result = MPI_SUCCESS;
    MPI_Comm_free(&comm);
    expect_deleted("bg");
}

static void test_invalid_keys(void)
{
    int type_key, predefined = MPI_TAG_UB;
    MPI_Type_create_keyval(MPI_TYPE_NULL_COPY_FN, MPI_TYPE_NULL_DELETE_FN, &type_key, NULL);
    CHECK_CLASS(MPI_Comm_set_attr(MPI_COMM_WORLD, type_key, NULL), MPI_ERR_KEYVAL);
    CHECK_CLASS(MPI_Comm_set_attr(MPI_COMM_WORLD, MPI_KEYVAL_INVALID, NULL), MPI_ERR_KEYVAL);
    CHECK_CLASS(MPI_Comm_set_attr(MPI_COMM_WORLD, MPI_TAG_UB, NULL), MPI_ERR_KEYVAL);
    CHECK_CLASS(MPI_Comm_free_keyval(&predefined), MPI_ERR_KEYVAL);
}

int main(void)
{
    start_test();
    set_errors_return();
    test_copy_callbacks();
    test_failing_callbacks();
    test_invalid_keys();
    MPI_Comm_set_attr(MPI_COMM_WORLD, create_key(MPI_COMM_DUP_FN, NULL), "w");
    int older = create_key(MPI_COMM_DUP_FN, NULL), newer = create_key(MPI_COMM_DUP_FN, NULL);
    MPI_Comm_set_attr(MPI_COMM_SELF, newer, "1");
    MPI_Comm_set_attr(MPI_COMM_SELF, older, "2");
    finish_test();
    expect_deleted("21w");
    return 0;
}
