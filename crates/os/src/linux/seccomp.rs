//! The sandbox's filter of system calls. The supervisor puts it on itself, and every command inherits it.
//!
//! Most of these calls already fail for want of a capability. Refusing them at the door keeps a command from the kernel
//! code that lies before that check. A refused call fails with `EPERM`, as under Docker, which programs are used to.

use std::{collections::BTreeMap, io};

use libc::c_long;
use seccompiler::{
    BpfProgram, Error, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter, SeccompRule,
    sock_filter,
};

/// These can work with no capability, so they are refused to 32-bit programs too, under [`NUMBERS_32`].
const UNPRIVILEGED: [c_long; 5] =
    [libc::SYS_add_key, libc::SYS_request_key, libc::SYS_keyctl, libc::SYS_bpf, libc::SYS_userfaultfd];

const PRIVILEGED: &[c_long] = &[
    libc::SYS_acct,
    libc::SYS_clock_settime,
    libc::SYS_delete_module,
    libc::SYS_finit_module,
    libc::SYS_fsconfig,
    libc::SYS_fsmount,
    libc::SYS_fsopen,
    libc::SYS_fspick,
    libc::SYS_init_module,
    libc::SYS_kexec_load,
    libc::SYS_mount,
    libc::SYS_mount_setattr,
    libc::SYS_move_mount,
    libc::SYS_open_by_handle_at,
    libc::SYS_open_tree,
    libc::SYS_pivot_root,
    libc::SYS_quotactl,
    libc::SYS_quotactl_fd,
    libc::SYS_reboot,
    libc::SYS_setns,
    libc::SYS_settimeofday,
    libc::SYS_swapoff,
    libc::SYS_swapon,
    libc::SYS_syslog,
    libc::SYS_umount2,
];

/// Debuggers, profilers and some runtimes use these, and so do many attacks on the kernel.
const STRICT: &[c_long] = &[
    libc::SYS_io_uring_enter,
    libc::SYS_io_uring_register,
    libc::SYS_io_uring_setup,
    libc::SYS_perf_event_open,
    libc::SYS_pidfd_getfd,
    libc::SYS_process_vm_readv,
    libc::SYS_process_vm_writev,
    libc::SYS_ptrace,
];
const COMMON_SOCKETS: [i32; 4] = [libc::AF_UNIX, libc::AF_INET, libc::AF_INET6, libc::AF_NETLINK];

/// The kernel's code for this machine's 32-bit programs, and their numbers for [`UNPRIVILEGED`].
const NUMBERS_32: (u32, [u32; 5]) = if cfg!(target_arch = "x86_64") {
    (0x4000_0003, [286, 287, 288, 357, 374])
} else {
    (0x4000_0028, [309, 310, 311, 386, 388])
};
/// On x86-64, a number with this bit is a second name for a call, which no list here would match.
const X32_BIT: u32 = 0x4000_0000;

/// Where the call's number and its architecture lie in what a filter is given.
const NUMBER: u32 = 0;
const ARCHITECTURE: u32 = 4;
const REFUSE: SeccompAction = SeccompAction::Errno(libc::EPERM as u32);

/// Puts the standard or the strict filter on the caller, and on all that it starts.
pub fn filter_system_calls(is_strict: bool) -> io::Result<()> {
    apply(is_strict).map_err(io::Error::other)
}

fn apply(is_strict: bool) -> Result<(), Error> {
    let strict = if is_strict { STRICT } else { &[] };
    let mut rules: BTreeMap<_, _> =
        UNPRIVILEGED.iter().chain(PRIVILEGED).chain(strict).map(|&call| (call, Vec::new())).collect();
    let mut program = Vec::new();
    let family = |test, family: i32| SeccompCondition::new(0, SeccompCmpArgLen::Dword, test, family as u64);
    if is_strict {
        let is_not = |common| family(SeccompCmpOp::Ne, common);
        let is_rare = SeccompRule::new(COMMON_SOCKETS.into_iter().map(is_not).collect::<Result<_, _>>()?)?;
        rules.extend([libc::SYS_socket, libc::SYS_socketpair].map(|call| (call, vec![is_rare.clone()])));
    } else {
        // A socket to a virtual machine's host is not held in by a network namespace.
        rules.insert(libc::SYS_socket, vec![SeccompRule::new(vec![family(SeccompCmpOp::Eq, libc::AF_VSOCK)?])?]);
        program.extend(for_32_bit_programs());
    }
    program.extend([
        load(NUMBER),
        jump(libc::BPF_JSET, X32_BIT, 0, 1),
        answer(SeccompAction::Errno(libc::ENOSYS as u32)),
    ]);
    let filter = SeccompFilter::new(rules, SeccompAction::Allow, REFUSE, std::env::consts::ARCH.try_into()?)?;
    program.extend(BpfProgram::try_from(filter)?);
    seccompiler::apply_filter(&program)
}

/// Answers for a 32-bit program, which seccompiler's part of the filter would kill.
fn for_32_bit_programs() -> BpfProgram {
    let (architecture, numbers) = NUMBERS_32;
    let refusals = numbers.into_iter().flat_map(|number| [jump(libc::BPF_JEQ, number, 0, 1), answer(REFUSE)]);
    let body: Vec<_> = [load(NUMBER)].into_iter().chain(refusals).chain([answer(SeccompAction::Allow)]).collect();
    [load(ARCHITECTURE), jump(libc::BPF_JEQ, architecture, 0, body.len() as u8)].into_iter().chain(body).collect()
}

fn load(offset: u32) -> sock_filter {
    sock_filter { code: (libc::BPF_LD | libc::BPF_W | libc::BPF_ABS) as u16, jt: 0, jf: 0, k: offset }
}

/// Skips so many instructions, by whether the loaded value passes the test.
fn jump(test: u32, value: u32, if_true: u8, if_false: u8) -> sock_filter {
    sock_filter { code: (libc::BPF_JMP | test | libc::BPF_K) as u16, jt: if_true, jf: if_false, k: value }
}

fn answer(action: SeccompAction) -> sock_filter {
    sock_filter { code: (libc::BPF_RET | libc::BPF_K) as u16, jt: 0, jf: 0, k: action.into() }
}
