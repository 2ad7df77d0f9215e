/* Large messages arrive where a seccomp filter forbids process_vm_readv, as containers' do.
 * The arguments are the filter's action and the phase in which it is installed.
 *
 * portable: no
 * transports: default
 * variant: -- EPERM before-init
 * variant: -- ENOSYS after-init
 * variant: FERRY_SHM_SINGLE_COPY=always -- EPERM before-init
 * variant: FERRY_SHM_SINGLE_COPY=always -- ENOSYS after-init
 * variant: FERRY_SHM_SINGLE_COPY=always -- EPERM after-traffic
 * variant: FERRY_SHM_SINGLE_COPY=never -- trap before-init
 *   no-output: single copy attempted
 * variant: FERRY_SHM_SINGLE_COPY=always -- trap after-init
 *   output: single copy attempted
 *   exit: 3
 */
#include "message.h"

#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

static void report_attempt(int signal_number)
{
    static const char text[] = "single copy attempted\n";
    _exit(write(1, text, sizeof text - 1) > 0 ? 3 : signal_number);
}

static void install_seccomp_filter(const char *effect)
{
    unsigned action = !strcmp(effect, "EPERM")    ? SECCOMP_RET_ERRNO | EPERM
                      : !strcmp(effect, "ENOSYS") ? SECCOMP_RET_ERRNO | ENOSYS
                                                  : SECCOMP_RET_TRAP;
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_process_vm_readv, 2, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_process_vm_writev, 1, 0),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
        BPF_STMT(BPF_RET | BPF_K, action),
    };
    struct sock_fprog filter = {LENGTH(rules), rules};
    signal(SIGSYS, report_attempt);
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) || prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter))
        skip_test("this kernel does not support seccomp filters");
}

static void exchange_large_messages(void)
{
    for (int bytes = 70000; bytes < 10000000; bytes *= 5)
        for (int sender = 0; sender < 2; sender++)
            (world_rank == sender ? send_pattern : receive_pattern)(bytes, CONTIGUOUS, !world_rank, 0);
}

int main(int argc, char **argv)
{
    const char *effect = argv[1], *phase = argv[argc - 1];
    if (!strcmp(phase, "before-init"))
        install_seccomp_filter(effect);
    start_test();
    if (!strcmp(phase, "after-traffic"))
        exchange_large_messages();
    if (strcmp(phase, "before-init"))
        install_seccomp_filter(effect);
    exchange_large_messages();
    return finish_test();
}
