/* Deleting an attribute does not move the newer ones, which would time out. The rest keep their order.
 *
 * portable: no
 * ranks: 1
 */
#include "check.h"

enum { KEY_COUNT = 400000 };

static intptr_t expected_value;

static int check_deleted_value(MPI_Comm comm, int key, void *value, void *state)
{
    (void)comm, (void)key, (void)state;
    CHECK_EQ((intptr_t)value, expected_value);
    expected_value -= 2;
    return MPI_SUCCESS;
}

int main(void)
{
    static int keys[KEY_COUNT];
    MPI_Comm comm;
    start_test();
    MPI_Comm_dup(MPI_COMM_SELF, &comm);
    for (intptr_t i = 0; i < KEY_COUNT; i++) {
        MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, check_deleted_value, &keys[i], NULL);
        MPI_Comm_set_attr(comm, keys[i], (void *)i);
    }
    for (int i = 0; i < KEY_COUNT; i += 2) {
        expected_value = i;
        MPI_Comm_delete_attr(comm, keys[i]);
    }
    expected_value = KEY_COUNT - 1;
    MPI_Comm_free(&comm);
    CHECK_EQ(expected_value, -1);
    return finish_test();
}
