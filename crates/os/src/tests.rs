//! The same cases for this system's calls and for the portable ones that macOS uses.

use std::{
    fs::{self, File},
    io::{self, Read, Write},
    net::TcpListener,
    os::{
        fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd},
        unix::fs::{MetadataExt, symlink},
    },
    path::Path,
};

use rustix::{
    fs::{CWD, OFlags, RenameFlags, renameat_with},
    io::{Errno, FdFlags, fcntl_getfd},
    process::{Pid, getpid},
};

use crate::{
    portable::{arguments::arguments, pty, sessions::Sessions, walk},
    *,
};

type Open = fn(BorrowedFd, &Path) -> io::Result<OwnedFd>;

const OPENERS: [Open; 3] = [
    |from, path| open_folder(from, path),
    |from, path| locate_folder(from, path),
    |from, path| walk::open_folder(from, path, OFlags::RDONLY),
];

fn inode(folder: OwnedFd) -> u64 {
    File::from(folder).metadata().unwrap().ino()
}

#[test]
fn a_folder_is_opened_only_by_a_path_with_no_symlink() {
    let temporary = tempfile::tempdir().unwrap();
    let root = temporary.path().canonicalize().unwrap();
    fs::create_dir_all(root.join("a/b")).unwrap();
    fs::write(root.join("file"), "").unwrap();
    for (target, link) in [("a", "link"), ("b", "a/inner"), ("/", "out"), ("loop", "loop"), ("nowhere", "dangling")] {
        symlink(target, root.join(link)).unwrap();
    }
    let from = File::open(&root).unwrap();
    for open in OPENERS {
        let both = |path: &str| [open(from.as_fd(), path.as_ref()), open(CWD, &root.join(path))];
        for path in [".", "a", "a/b", "a//b/", "./a/./b/.", "a/b/.."] {
            let expected = root.join(path).metadata().unwrap().ino();
            assert_eq!(both(path).map(|opened| inode(opened.unwrap())), [expected; 2], "{path}");
        }
        for path in ["link", "link/", "link/.", "link/b", "link/..", "a/inner", "out/tmp", "loop", "dangling", "file"] {
            for opened in both(path) {
                let error = Errno::from_io_error(&opened.unwrap_err());
                assert!(matches!(error, Some(Errno::LOOP | Errno::NOTDIR)), "{path}: {error:?}");
            }
        }
        for path in ["", "missing", "missing/..", "a/missing"] {
            assert_eq!(open(from.as_fd(), path.as_ref()).unwrap_err().kind(), io::ErrorKind::NotFound, "{path}");
        }
    }
    // Any mount on the machine, as a sandbox makes, can spoil one look.
    assert_eq!((0..1000).any(|_| is_cached_folder(&root.join("a/b"))), cfg!(target_os = "linux"));
    fs::remove_dir(root.join("a/b")).unwrap();
    for path in ["link", "out/tmp", "file", "missing", "a/b"] {
        assert!(!is_cached_folder(&root.join(path)), "{path}");
    }
}

#[test]
fn a_folder_that_is_swapped_for_a_link_leads_nowhere_else() {
    let root = tempfile::tempdir().unwrap();
    for folder in ["folder/inner", "outside/inner"] {
        fs::create_dir_all(root.path().join(folder)).unwrap();
    }
    symlink("outside", root.path().join("link")).unwrap();
    let (from, inside) = (File::open(&root).unwrap(), root.path().join("folder/inner").metadata().unwrap().ino());
    std::thread::scope(|scope| {
        let swaps = scope.spawn(|| {
            (0..2000).for_each(|_| renameat_with(&from, "folder", &from, "link", RenameFlags::EXCHANGE).unwrap())
        });
        while !swaps.is_finished() {
            for opened in OPENERS.iter().flat_map(|open| open(from.as_fd(), "folder/inner".as_ref())) {
                assert_eq!(inode(opened), inside);
            }
        }
    });
    assert_eq!(OPENERS.map(|open| inode(open(from.as_fd(), "folder/inner".as_ref()).unwrap())), [inside; 3]);
}

#[test]
fn a_pseudo_terminal_carries_output_and_is_not_inherited() {
    for open in [open_pty, pty::open_pty] {
        let (master, device) = open().unwrap();
        assert_eq!([&master, &device].map(|end| fcntl_getfd(end).unwrap()), [FdFlags::CLOEXEC; 2]);
        let (mut device, mut shown) = (File::from(device), [0; 4]);
        device.write_all(b"hi\n").unwrap();
        File::from(master).read_exact(&mut shown).unwrap();
        assert_eq!(&shown, b"hi\r\n");
    }
}

#[test]
fn a_listener_is_found_with_its_address_and_its_holder() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (address, socket) = (listener.local_addr().unwrap(), socket_at(getpid(), listener.as_raw_fd()).unwrap());
    assert!(listeners_on(address.port()).unwrap().contains(&Listener { address, socket }));
    assert!(sockets_of(getpid()).any(|held| held == (listener.as_raw_fd(), socket)));
}

#[test]
fn arguments_never_take_in_the_environment() {
    let check = |count: u32, strings: &str, expected: Option<&str>| {
        let start = [&count.to_ne_bytes(), strings.as_bytes()].concat();
        assert_eq!(arguments(&start), expected.map(str::as_bytes), "{strings:?}");
    };
    check(2, "/bin/sleep\0\0\0\0\0\0sleep\09\0KEY=secret\0", Some("sleep\09\0"));
    check(2, "/bin/ls\0\0-l\0KEY=secret\0", Some("\0-l\0"));
    check(3, "/bin/ls\0ls\0cut", Some("ls\0cut"));
    check(0, "/bin/ls\0KEY=secret\0", None);
    check(1, "/bin/sleep", None);
    assert_eq!(arguments(&[1]), None);
}

const SUPERVISOR: i32 = 10;
const SHELL: i32 = 20;

/// Follows the session of `SHELL` through readings of the table. A row is a process, its parent, its session, and the
/// parent that it should be given.
fn check_adoptions(readings: &[&[[i32; 4]]]) {
    let (mut sessions, pid) = (Sessions::new(), |number| Pid::from_raw(number).unwrap());
    sessions.follow(pid(SHELL));
    for rows in readings {
        let process = |&[number, parent, session, _]: &[i32; 4]| Process {
            pid: pid(number),
            parent,
            session,
            threads: 1,
            state: ProcessState::Running,
        };
        let mut table = Vec::from_iter(rows.iter().map(process));
        sessions.adopt(&mut table, pid(SUPERVISOR));
        let expected = Vec::from_iter(rows.iter().map(|&[.., parent]| parent));
        assert_eq!(Vec::from_iter(table.iter().map(|row| row.parent)), expected, "{rows:?}");
    }
}

const SHELL_ROW: [i32; 4] = [SHELL, SUPERVISOR, SHELL, SUPERVISOR];

#[test]
fn an_orphan_goes_to_its_shell_and_then_to_the_supervisor() {
    check_adoptions(&[
        &[SHELL_ROW, [21, 1, SHELL, SHELL], [22, 21, SHELL, 21], [99, 1, 99, 1]],
        &[[21, 1, SHELL, SUPERVISOR], [22, 21, SHELL, 21], [99, 1, 99, 1]],
    ]);
}

#[test]
fn a_daemon_is_followed_only_if_it_was_seen_with_its_parent() {
    check_adoptions(&[
        &[[31, 30, 31, 30], [30, SHELL, 30, SHELL], SHELL_ROW],
        &[[31, 1, 31, SHELL], [40, 1, 40, 1], SHELL_ROW],
        &[[32, 1, 31, SUPERVISOR], [40, 1, 40, 1]],
    ]);
}

#[test]
fn the_session_of_a_process_that_is_being_debugged_is_left_alone() {
    check_adoptions(&[&[[1, 0, 1, 0], SHELL_ROW, [50, SHELL, 1, SHELL], [98, 1, 1, 1], [99, 1, 99, 1]]]);
}

#[test]
fn a_stranger_who_gets_an_old_number_is_left_alone() {
    check_adoptions(&[
        &[SHELL_ROW, [30, SHELL, 30, SHELL]],
        &[[30, 1, 30, SUPERVISOR]],
        &[[30, 1, 30, SUPERVISOR], [SHELL, 1, SHELL, 1], [21, 1, SHELL, 1]],
    ]);
}
