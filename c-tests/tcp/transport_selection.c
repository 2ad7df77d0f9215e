/* The list of transports, in Ferry's setting or a vendor's, decides whether a job on one node uses
 * TCP. The argument is the number of listening sockets to expect.
 *
 * portable: no
 * abi: standard
 * transports: default
 * variant: -- 0
 * variant: I_MPI_FABRICS=shm:ofi -- 0
 * variant: OMPI_MCA_btl=^openib,uct -- 0
 * variant: FERRY_TRANSPORTS=tcp -- 0
 *   ranks: alone 1
 * variant: FERRY_TRANSPORTS=tcp,shm FERRY_STATS=1 -- 1
 *   output: rank 0: tcp eager sent
 *   no-output: shm eager sent
 * variant: OMPI_MCA_btl=self,tcp OMPI_MCA_btl_tcp_if_include=127.0.0.0/8 -- 1
 * variant: OMPI_MCA_btl=^vader,verbs -- 1
 * variant: OMPI_MCA_btl=self -- 0
 *   output: OMPI_MCA_btl is ignored
 * variant: OMPI_MCA_pml=ucx OMPI_MCA_btl=^vader,tcp,openib,uct -- 0
 * variant: FERRY_TRANSPORTS=self -- 0
 *   exit: failure
 *   output: no transport in FERRY_TRANSPORTS=self
 * variant: FERRY_TRANSPORTS=udp -- 0
 *   exit: failure
 *   output: expected a list of shm, libfabric, verbs and tcp
 * variant: FERRY_TRANSPORTS=tcp FERRY_TCP_INTERFACES=absent0 -- 0
 *   exit: failure
 *   output: leave none of this host's interfaces: lo 127.0.0.1
 */
#include "sockets.h"

int main(int argc, char **argv)
{
    int one = 1, sum;
    CHECK_EQ(argc, 2);
    start_test();
    MPI_Allreduce(&one, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    CHECK_EQ(sum, world_size);
    CHECK_EQ(count_sockets(LISTENING), atoi(argv[1]));
    CHECK_EQ(count_sockets(CONNECTED) > 0, atoi(argv[1]));
    return finish_test();
}
