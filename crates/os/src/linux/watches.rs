//! Hearing of changes to files, through inotify.

use std::{
    ffi::OsStr,
    fs, io,
    mem::MaybeUninit,
    os::{
        fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd},
        unix::ffi::OsStrExt,
    },
};

use rustix::{
    fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags},
    io::Errno,
};

use crate::{Change, WatchEvent};

const EVENTS: WatchFlags = WatchFlags::CREATE
    .union(WatchFlags::DELETE)
    .union(WatchFlags::MODIFY)
    .union(WatchFlags::ATTRIB)
    .union(WatchFlags::MOVE)
    .union(WatchFlags::DELETE_SELF)
    .union(WatchFlags::MOVE_SELF)
    .union(WatchFlags::EXCL_UNLINK);

/// The most events that are read at once. The kernel's queue holds half as many by default.
const MAX_EVENTS: usize = 32_768;

/// NFS, SMB and CIFS, Ceph, FUSE, 9P, Lustre, GFS2, OCFS2 and GPFS, where inotify misses what other machines write.
const NETWORK_FILE_SYSTEMS: [u32; 11] = [
    0x6969,
    0x517b,
    0xff53_4d42,
    0xfe53_4d42,
    0x00c3_6400,
    0x6573_5546,
    0x0102_1997,
    0x0bd0_0bd0,
    0x0116_1970,
    0x7461_636f,
    0x4750_4653,
];

/// How many [`Watches`] the kernel allows this user, and how many watched folders in all.
pub fn watch_limits() -> (u32, u32) {
    let read = |name, usual: u32| {
        let text = fs::read_to_string(format!("/proc/sys/fs/inotify/{name}")).unwrap_or_default();
        text.trim().parse().unwrap_or(usual)
    };
    (read("max_user_instances", 128), read("max_user_watches", 8192))
}

/// A set of watched folders. Its descriptor is readable while there are events.
pub struct Watches(OwnedFd);

impl Watches {
    /// An empty set, for the folders below `root`. It fails if the kernel would not tell of every change there.
    pub fn new(root: impl AsFd) -> io::Result<Self> {
        if NETWORK_FILE_SYSTEMS.contains(&(rustix::fs::fstatfs(root)?.f_type as u32)) {
            return Err(io::Error::new(io::ErrorKind::Unsupported, "it is on a network file system"));
        }
        Ok(Self(inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?))
    }

    /// Watches a folder's own entries, and gives the watch's number. A folder that is watched already keeps its number.
    pub fn add(&self, folder: impl AsFd) -> Result<i32, Errno> {
        // By its descriptor, since its path could lead elsewhere by now.
        inotify::add_watch(&self.0, format!("/proc/self/fd/{}", folder.as_fd().as_raw_fd()), EVENTS)
    }

    pub fn remove(&self, watch: i32) {
        // The kernel has already removed that of a folder which is gone.
        let _ = inotify::remove_watch(&self.0, watch);
    }

    /// Passes on the events that are waiting. Returns false if some were lost.
    pub fn read(&self, mut note: impl FnMut(WatchEvent)) -> bool {
        let mut buffer = [MaybeUninit::uninit(); 16 << 10];
        let mut reader = inotify::Reader::new(&self.0, &mut buffer);
        let (mut count, mut is_complete) = (0, true);
        // What is in the buffer has left the kernel, so it must all be read.
        while count < MAX_EVENTS || !reader.is_buffer_empty() {
            count += 1;
            let event = match reader.next() {
                Ok(event) => event,
                Err(Errno::INTR) => continue,
                Err(error) => return is_complete && error == Errno::AGAIN,
            };
            let (flags, name) = (event.events(), event.file_name().map(|name| OsStr::from_bytes(name.to_bytes())));
            is_complete &= !flags.intersects(ReadFlags::QUEUE_OVERFLOW | ReadFlags::UNMOUNT);
            let change = if flags.contains(ReadFlags::ATTRIB) {
                Change::Attributes
            } else if flags.contains(ReadFlags::MODIFY) {
                Change::Content
            } else {
                Change::CameOrWent
            };
            note(WatchEvent { watch: event.wd(), name, is_folder: flags.contains(ReadFlags::ISDIR), change });
        }
        is_complete
    }
}

impl AsFd for Watches {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
