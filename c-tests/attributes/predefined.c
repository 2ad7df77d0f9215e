/* The predefined attributes contain the constants of the application's ABI.
 *
 * ranks: alone 2
 * portable: no
 */
#include "check.h"

static int *get_attribute(int key)
{
    int *value, found;
    MPI_Comm_get_attr(MPI_COMM_WORLD, key, &value, &found);
    CHECK(found);
    return value;
}

int main(void)
{
    int added;
    start_test();
    int *max_tag = get_attribute(MPI_TAG_UB);
    CHECK_EQ(*get_attribute(MPI_IO), MPI_ANY_SOURCE);
    CHECK_EQ(*get_attribute(MPI_HOST), MPI_PROC_NULL);
    CHECK_EQ(*get_attribute(MPI_APPNUM), 0);
    CHECK(*get_attribute(MPI_UNIVERSE_SIZE) >= world_size);
    CHECK_EQ(*get_attribute(MPI_LASTUSEDCODE), MPI_ERR_LASTCODE);
    MPI_Add_error_class(&added);
    CHECK_EQ(*get_attribute(MPI_LASTUSEDCODE), added);
    CHECK_EQ(*max_tag, INT32_MAX);
    return finish_test();
}
