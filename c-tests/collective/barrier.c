/* No rank leaves a barrier, in any form, before the last of its peers has entered.
 *
 * ranks: 1 2 3 5 8
 */
#include "forms.h"
#include "out_of_band.h"

static void check_comm(const struct test_comm *test_comm)
{
    static int barriers;
    uint64_t random = 1;
    for (form = BLOCKING; form < FORM_COUNT; form++)
        for (int iteration = 0; iteration < (is_short_run ? 3 : 6); iteration++)
            for (int round = 0; has_next_round(round); round++) {
                struct root late = choose_root(test_comm, random_next(&random));
                char flag[32];
                snprintf(flag, sizeof flag, "entered-%d-%d", barriers++, late.world_rank);
                if (late.is_local) {
                    sleep_ms(2);
                    set_flag(flag);
                }
                COLLECTIVE(MPI_Barrier, MPI_Ibarrier, test_comm->comm);
                CHECK(!late.is_peer || is_flag_set(flag));
            }
}

int main(int argc, char **argv)
{
    parse_arguments(argc, argv);
    start_test();
    for_each_test_comm(check_comm);
    return finish_test();
}
