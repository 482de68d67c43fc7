//! The calls that describe other processes. Each gives nothing for one that has ended, and most for another user's.
//!
//! The `libproc` crate needs Apple's SDK to build, so the two structures that `libc` lacks are laid out here, after
//! `sys/proc_info.h`.

#![expect(unsafe_code, reason = "these calls fill a buffer through a pointer")]

use std::{
    ffi::{c_int, c_void},
    io,
    mem::{MaybeUninit, offset_of},
    os::fd::RawFd,
    ptr,
};

use rustix::process::Pid;

const PROC_PIDFDVNODEPATHINFO: c_int = 2;
const PROC_PIDFDSOCKETINFO: c_int = 3;
const SOCKINFO_TCP: c_int = 2;

/// Process numbers end here.
const MAX_PIDS: usize = 100_000;
/// `kern.argmax`. With less room than the arguments and the environment take, the kernel gives their end.
const MAX_START_BYTES: usize = 1 << 20;

/// `struct vnode_fdinfowithpath`.
#[repr(C, align(8))]
pub struct OpenFile {
    pub flags: u32,
    _status: [u8; 172],
    pub path: [u8; 1024],
}

/// `struct socket_fdinfo`, with `tcp_sockinfo` in its union.
#[repr(C)]
pub struct TcpSocket {
    _status: [u8; 256],
    kind: c_int,
    _reserved_and_foreign_port: [u8; 8],
    /// The low 16 bits, in the network's byte order.
    pub port: c_int,
    /// Counts up with each TCP socket that the host makes.
    pub generation: u64,
    _flags: [u8; 8],
    /// 1 for IPv4, and 2 for IPv6.
    pub versions: u8,
    _foreign_address: [u8; 23],
    /// An IPv4 address is in the last four bytes.
    pub address: [u8; 16],
    _options: [u8; 16],
    pub state: c_int,
    _rest: [u8; 444],
}

const _: () = assert!(size_of::<OpenFile>() == 24 + size_of::<libc::vnode_info_path>());
const _: () = assert!(size_of::<TcpSocket>() == 792 && offset_of!(TcpSocket, generation) == 272);

pub fn all_pids() -> io::Result<Vec<Pid>> {
    let mut numbers: Vec<c_int> = vec![0; MAX_PIDS];
    // SAFETY: the buffer has as many bytes as the call is told.
    let count = unsafe { libc::proc_listallpids(numbers.as_mut_ptr().cast(), size_of_val(&*numbers) as c_int) };
    if count <= 0 {
        return Err(io::Error::last_os_error());
    }
    Ok(numbers.into_iter().take(count as usize).filter_map(Pid::from_raw).collect())
}

/// Not rustix's `getsid`, which cannot give the kernel's own session, 0.
pub fn session(pid: Pid) -> Option<i32> {
    // SAFETY: it takes no pointer.
    Some(unsafe { libc::getsid(pid.as_raw_pid()) }).filter(|&session| session >= 0)
}

/// This one is given for any user's process.
pub fn summary(pid: Pid) -> Option<libc::proc_bsdshortinfo> {
    // SAFETY: the structure holds only numbers, and the call writes at most `size` bytes.
    unsafe { filled(|to, size| libc::proc_pidinfo(pid.as_raw_pid(), libc::PROC_PIDT_SHORTBSDINFO, 0, to, size)) }
}

pub fn task(pid: Pid) -> Option<libc::proc_taskinfo> {
    // SAFETY: the structure holds only numbers, and the call writes at most `size` bytes.
    unsafe { filled(|to, size| libc::proc_pidinfo(pid.as_raw_pid(), libc::PROC_PIDTASKINFO, 0, to, size)) }
}

pub fn open_file(pid: Pid, descriptor: RawFd) -> Option<OpenFile> {
    // SAFETY: the structure holds only numbers, and the call writes at most `size` bytes.
    unsafe { filled(|to, size| libc::proc_pidfdinfo(pid.as_raw_pid(), descriptor, PROC_PIDFDVNODEPATHINFO, to, size)) }
}

pub fn tcp_socket(pid: Pid, descriptor: RawFd) -> Option<TcpSocket> {
    let pid = pid.as_raw_pid();
    // SAFETY: the structure holds only numbers, and the call writes at most `size` bytes.
    let socket = unsafe { filled(|to, size| libc::proc_pidfdinfo(pid, descriptor, PROC_PIDFDSOCKETINFO, to, size)) };
    socket.filter(|socket: &TcpSocket| socket.kind == SOCKINFO_TCP)
}

/// The descriptors of a process's sockets, of any kind.
pub fn socket_descriptors(pid: Pid) -> Vec<RawFd> {
    let pid = pid.as_raw_pid();
    let count = |bytes: c_int| usize::try_from(bytes / libc::PROC_PIDLISTFD_SIZE).unwrap_or(0);
    // SAFETY: with no buffer, it only says how many bytes one needs.
    let wanted = unsafe { libc::proc_pidinfo(pid, libc::PROC_PIDLISTFDS, 0, ptr::null_mut(), 0) };
    // Each is a `struct proc_fdinfo`: a descriptor and its kind.
    let mut all: Vec<[c_int; 2]> = vec![[0; 2]; count(wanted)];
    let (to, size) = (all.as_mut_ptr().cast(), size_of_val(&*all) as c_int);
    // SAFETY: the buffer has as many bytes as the call is told.
    all.truncate(count(unsafe { libc::proc_pidinfo(pid, libc::PROC_PIDLISTFDS, 0, to, size) }));
    all.into_iter().filter(|&[_, kind]| kind == libc::PROX_FDTYPE_SOCKET).map(|[descriptor, _]| descriptor).collect()
}

/// What a process was started with, as [`arguments`](crate::portable::arguments::arguments) reads it.
pub fn start_of(pid: Pid) -> Option<Vec<u8>> {
    let (mut name, mut length) = ([libc::CTL_KERN, libc::KERN_PROCARGS2, pid.as_raw_pid()], MAX_START_BYTES);
    let mut bytes = vec![0; length];
    // SAFETY: the name has three parts, the buffer has `length` bytes, and no new value is given.
    let status =
        unsafe { libc::sysctl(name.as_mut_ptr(), 3, bytes.as_mut_ptr().cast(), &raw mut length, ptr::null_mut(), 0) };
    bytes.truncate(length);
    (status == 0).then_some(bytes)
}

/// A structure, if `fill` says that it has written all of it.
///
/// # Safety
/// Any bytes must be a valid `T`, and `fill` must write no more than it is told to.
unsafe fn filled<T>(fill: impl FnOnce(*mut c_void, c_int) -> c_int) -> Option<T> {
    let (mut value, size) = (MaybeUninit::<T>::zeroed(), size_of::<T>() as c_int);
    let is_whole = fill(value.as_mut_ptr().cast(), size) == size;
    // SAFETY: the caller vouches that any bytes are valid.
    is_whole.then(|| unsafe { value.assume_init() })
}
