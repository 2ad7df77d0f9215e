/* Striping hints set a new Lustre file's layout, and each aggregator writes whole stripes of its
 * own targets. A seccomp filter traps the system calls, and a signal handler simulates Lustre.
 *
 * ranks: 4
 * portable: no
 * output: Lustre rejected the striping hints
 */
#include "files.h"

#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <ucontext.h>

enum { STRIPE_BYTES = 3 << 16, STRIPE_COUNT = 2, FILE_BYTES = 8 * STRIPE_BYTES, BLOCK_BYTES = 64 };

/* struct lov_user_md_v1 */
struct layout {
    uint32_t magic, pattern, object_id[4], stripe_size;
    uint16_t stripe_count, first_target;
};

static const struct layout DEFAULT_LAYOUT = {0x0bd10bd0, 1, {0}, 1 << 20, 1, 0};
static struct layout file_layout;
static int set_stripe_count, write_count, target_mask;

static long set_stripe(int descriptor, unsigned long request, const struct layout *layout)
{
    CHECK_EQ(request, 0x4008669a);
    CHECK(fcntl(descriptor, F_GETFL) & O_ASYNC);
    CHECK(layout->magic == DEFAULT_LAYOUT.magic && layout->first_target == 0xffff);
    set_stripe_count++;
    if (layout->stripe_size % 65536)
        return -EINVAL;
    file_layout = *layout;
    return 0;
}

static long simulate_call(int number, const long arguments[4])
{
    switch (number) {
    case SYS_statfs:
    case SYS_fstatfs:
        *(struct statfs *)arguments[1] = (struct statfs){.f_type = 0x0bd00bd0};
        return 0;
    case SYS_ioctl:
        return set_stripe(arguments[0], arguments[1], (void *)arguments[2]);
    case SYS_fgetxattr:
        CHECK_STR((char *)arguments[1], "lustre.lov");
        memcpy((void *)arguments[2], &file_layout, sizeof file_layout);
        return sizeof file_layout;
    default:
        CHECK(arguments[2] == STRIPE_BYTES && arguments[3] % STRIPE_BYTES == 0);
        write_count++;
        target_mask |= 1 << arguments[3] / STRIPE_BYTES % STRIPE_COUNT;
        struct iovec data = {(void *)arguments[1], arguments[2]};
        return pwritev(arguments[0], &data, 1, arguments[3]);
    }
}

static void handle_trap(int signal_number, siginfo_t *info, void *context)
{
    (void)signal_number;
    mcontext_t *state = &((ucontext_t *)context)->uc_mcontext;
#ifdef __x86_64__
    greg_t *registers = state->gregs;
    long arguments[] = {registers[REG_RDI], registers[REG_RSI], registers[REG_RDX],
                        registers[REG_R10]};
    registers[REG_RAX] = simulate_call(info->si_syscall, arguments);
#else
    long arguments[] = {state->regs[0], state->regs[1], state->regs[2], state->regs[3]};
    state->regs[0] = simulate_call(info->si_syscall, arguments);
#endif
}

#define TRAP(number)                                                                               \
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 1), BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_TRAP)

static void install_simulation(void)
{
    struct sock_filter filter[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        TRAP(SYS_statfs),
        TRAP(SYS_fstatfs),
        TRAP(SYS_fgetxattr),
        TRAP(SYS_pwrite64),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_ioctl, 0, 4),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[1])),
        BPF_STMT(BPF_ALU | BPF_AND | BPF_K, 0xff00),
        TRAP('f' << 8),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog program = {LENGTH(filter), filter};
    struct sigaction action = {.sa_sigaction = handle_trap, .sa_flags = SA_SIGINFO};
    OK(sigaction(SIGSYS, &action, NULL));
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program))
        skip_test("seccomp is not available");
}

static MPI_File open_striped_file(const char *name, int mode, const char *stripe_size)
{
    MPI_Info info;
    MPI_File file;
    MPI_Info_create(&info);
    MPI_Info_set(info, "striping_factor", "2");
    MPI_Info_set(info, "striping_unit", stripe_size);
    OK(MPI_File_open(MPI_COMM_WORLD, name, mode | MPI_MODE_CREATE | MPI_MODE_RDWR, info, &file));
    MPI_Info_free(&info);
    return file;
}

static void check_aligned_transfer(MPI_File file)
{
    enum { LOCAL_BYTES = FILE_BYTES / 4 };
    static char written[LOCAL_BYTES], read_back[LOCAL_BYTES];
    for (int index = 0; index < LOCAL_BYTES; index++)
        written[index] = index % 251 + world_rank;
    set_cyclic_view(file, BLOCK_BYTES, world_size);
    OK(MPI_File_write_at_all(file, 0, written, LOCAL_BYTES, MPI_BYTE, MPI_STATUS_IGNORE));
    CHECK_EQ(write_count, world_rank % 2 ? 0 : 4);
    CHECK_EQ(target_mask, world_rank % 2 ? 0 : 1 << world_rank / 2);
    OK(MPI_File_read_at_all(file, 0, read_back, LOCAL_BYTES, MPI_BYTE, MPI_STATUS_IGNORE));
    CHECK(!memcmp(written, read_back, LOCAL_BYTES));
}

int main(void)
{
    start_test();
    install_simulation();
    file_layout = DEFAULT_LAYOUT;
    MPI_File file = open_striped_file("rejected", MPI_MODE_EXCL, "1000");
    check_hint(file, "striping_unit", "1048576");
    check_hint(file, "striping_factor", "1");
    OK(MPI_File_close(&file));

    file = open_striped_file("LUSTRE:striped", MPI_MODE_EXCL, "196608");
    check_hint(file, "cb_nodes", "2");
    check_aligned_transfer(file);
    OK(MPI_File_close(&file));

    /* An existing file keeps its layout. */
    file = open_striped_file("striped", 0, "65536");
    check_hint(file, "striping_unit", "196608");
    check_hint(file, "striping_factor", "2");
    OK(MPI_File_close(&file));
    CHECK_EQ(set_stripe_count, world_rank ? 0 : 2);
    return finish_test();
}
