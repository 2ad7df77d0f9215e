/* A huge eager limit reserves nothing, and a message larger than the cap is then eager.
 *
 * portable: no
 * ranks: 1 4
 * variant: FERRY_EAGER_LIMIT=2000000000
 */
#include "message.h"
#include "out_of_band.h"

enum { BYTES = 80 << 20 };

int main(void)
{
    const char *transports = getenv("FERRY_TRANSPORTS");
    if (transports && !strcmp(transports, "libfabric"))
        skip_test("a libfabric provider's own buffers exceed the limit on resident memory");
    long resident = get_resident_kilobytes(), mapped = get_status_kilobytes("VmSize");
    start_test();
    for (int peer = 0; peer < world_size; peer++)
        send_pattern(1000, CONTIGUOUS, peer, 0);
    for (int peer = 0; peer < world_size; peer++)
        receive_pattern(1000, CONTIGUOUS, peer, 0);
    resident = get_resident_kilobytes() - resident;
    mapped = get_status_kilobytes("VmSize") - mapped;
    CHECK_THAT(resident < 8 << 10, "%ld kB more are resident", resident);
    CHECK_THAT(mapped < 1 << 20, "%ld kB more are mapped", mapped);
    MPI_Barrier(MPI_COMM_WORLD);

    if (world_rank == 0) {
        send_pattern(BYTES, CONTIGUOUS, world_size - 1, 1);
        set_flag("sent");
    }
    if (world_rank == world_size - 1) {
        wait_and_clear_flag("sent");
        receive_pattern(BYTES, CONTIGUOUS, 0, 1);
    }
    return finish_test();
}
