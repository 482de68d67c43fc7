//! The bubblewrap sandbox: what it shows, and what to tell an operator whose host refuses it.
//!
//! The supervisor is the sandbox's first process. So no command can kill or stop it, and when it ends the kernel ends
//! everything else.

use std::{
    env, fs, io,
    path::{Path, PathBuf},
    process::Command,
};

use rustix::fs::{CWD, fstat};

use crate::{SandboxSettings, launch::Failure, settings::megabytes, wire::Limits};

pub const USER: &str = "sandbox";
pub const HOME: &str = "/home/sandbox";
const USER_ID: &str = "1000";
const PROGRAM: &str = "/run/candor";
/// Holds the sandbox's own `passwd` and `group`, by which Java and others find the home folder.
const ACCOUNTS: &str = "/run/accounts";
/// Tell the supervisor which folder should have been mounted, and where. Commands do not inherit them.
const PATH_VARIABLE: &str = "CANDOR_WORKSPACE";
const IDENTITY_VARIABLE: &str = "CANDOR_WORKSPACE_IDENTITY";
pub const GONE: &str = "the workspace is gone, or a symlink has taken its place";

const SYSTEM: [&str; 7] = ["/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32"];

/// What tools need from `/etc`, which also holds keys and the server's configuration. `*` stands for a version.
const ETC: &[&str] = &[
    "alternatives",
    "ca-certificates",
    "crypto-policies",
    "debian_version",
    "fonts",
    "groovy",
    "java*",
    "ld.so.*",
    "locale.alias",
    "localtime",
    "magic",
    "maven/logging",
    "maven/m2.conf",
    "mime.types",
    "nsswitch.conf",
    "os-release",
    "perl",
    "pki/ca-trust",
    "pki/tls/certs",
    "protocols",
    "python3*",
    "services",
    "ssl/cert.pem",
    "ssl/certs",
    "ssl/openssl.cnf",
    "terminfo",
    "timezone",
];

const USE_LINUX: &str = "Only Linux has the sandbox. Run tenants' commands on a Linux host or runner, and turn \
    `sandbox.always` off to run your own unconfined.";
pub const INSTALL: &str = "Install bubblewrap 0.8 or later, or give its path in `sandbox.bubblewrap`.";
const ALLOW_NAMESPACES: &str = "The host must let this user create user namespaces: set the sysctl \
    user.max_user_namespaces above 0 and, where AppArmor restricts them, give bwrap a profile that allows userns. A \
    container needs `--security-opt seccomp=unconfined --security-opt apparmor=unconfined --security-opt \
    systempaths=unconfined`.";
const UNMASK_PROC: &str =
    "The container must not mask /proc, or no new one can be mounted: add `--security-opt systempaths=unconfined`.";
const MEND_PATHS: &str = "Each of `sandbox.read_only_paths` must be an absolute path that exists, and the server's \
    user must be able to read it, the workspace and the server's own binary.";
const SHOW_LIBRARIES: &str = "The server's binary must run inside it: add the folders of the libraries that it loads \
    to `sandbox.read_only_paths`.";
pub const NO_SECCOMP: &str = "the host takes no filter of system calls";
const RELAX_SECCOMP: &str = "Use a kernel with seccomp filters, or set `sandbox.seccomp` to \"standard\" or \"off\".";

/// What to do about this complaint of bubblewrap's.
pub fn advice(complaint: &str) -> &'static str {
    let mentions = |words: &[&str]| words.iter().any(|word| complaint.contains(word));
    if mentions(&["Unknown option"]) {
        INSTALL
    } else if mentions(&["mount proc", "max_user_namespaces: Read-only"]) {
        UNMASK_PROC
    } else if mentions(&["source path", "Can't mkdir", "Can't create file"]) {
        MEND_PATHS
    } else if mentions(&[NO_SECCOMP]) {
        RELAX_SECCOMP
    } else if mentions(&["execvp", "shared libraries"]) {
        SHOW_LIBRARIES
    } else {
        ALLOW_NAMESPACES
    }
}

pub fn limits(settings: &SandboxSettings) -> Limits {
    Limits {
        memory_bytes: megabytes(settings.max_memory_mb),
        processes: settings.max_processes,
        ptys: settings.max_ptys,
        file_bytes: megabytes(settings.max_file_mb),
        seccomp: settings.seccomp,
    }
}

/// The device and inode of a folder, if its path holds no symlink.
pub fn identity(folder: &Path) -> Option<String> {
    let found = fstat(candor_os::locate_folder(CWD, folder).ok()?).ok()?;
    Some(format!("{}:{}", found.st_dev, found.st_ino))
}

/// The command that runs `program` confined to `workspace`, which must still have this [`identity`] once it is mounted. Blocks.
pub fn command(
    settings: &SandboxSettings,
    program: &Path,
    workspace: &Path,
    identity: &str,
    logs: &Path,
) -> Result<Command, Failure> {
    let failure = |advice, cause: &str| Failure { advice: Some(advice), cause: cause.into() };
    if !candor_os::SUPPORTS_CONFINEMENT {
        return Err(failure(USE_LINUX, "this system has no namespaces"));
    }
    let mut bwrap = Command::new(locate(&settings.bubblewrap).ok_or_else(|| failure(INSTALL, "bwrap was not found"))?);
    if let Some(path) = settings.read_only_paths.iter().find(|path| !path.is_absolute() || !path.exists()) {
        return Err(failure(MEND_PATHS, &format!("{} cannot be mounted", path.display())));
    }

    bwrap.args(["--unshare-all", "--unshare-user", "--disable-userns", "--cap-drop", "ALL"]);
    bwrap.args(["--uid", USER_ID, "--gid", USER_ID, "--hostname", "localhost"]);
    bwrap.args(["--as-pid-1", "--new-session", "--clearenv", "--proc", "/proc", "--dev", "/dev"]);
    bwrap.args(["--setenv", IDENTITY_VARIABLE, identity, "--setenv", PATH_VARIABLE]).arg(workspace);
    let tmp_bytes = megabytes(settings.max_tmp_mb.clamp(1, 1 << 30)).to_string();
    for folder in ["/tmp", "/dev/shm", HOME] {
        bwrap.args(["--size", &tmp_bytes, "--tmpfs", folder]);
    }
    bwrap.args(["--size", "65536", "--tmpfs", ACCOUNTS, "--symlink", "../tmp", "/var/tmp"]);
    for file in ["passwd", "group"].into_iter().chain((!settings.shares_network()).then_some("hosts")) {
        bwrap.args(["--symlink", &format!("..{ACCOUNTS}/{file}"), &format!("/etc/{file}")]);
    }
    bwrap.arg("--ro-bind").arg(program).arg(PROGRAM);

    let mut shown: Vec<PathBuf> = SYSTEM.iter().map(PathBuf::from).chain(etc_paths()).collect();
    if settings.shares_network() {
        bwrap.arg("--share-net");
        shown.extend(["/etc/resolv.conf", "/etc/hosts"].map(PathBuf::from));
    }
    shown.extend(settings.read_only_paths.iter().cloned());

    let hidden = settings.hidden_paths.iter().map(PathBuf::as_path).chain([logs]);
    let mut mounts = Mounts { bwrap, hidden: outermost_first(hidden), covers: Vec::new() };
    for path in shown {
        mounts.show("--ro-bind", &path);
    }
    // Last, since a managed workspace lies inside the server's data, which is hidden.
    mounts.show("--bind", workspace);

    let Mounts { mut bwrap, covers, .. } = mounts;
    // These are held in memory with no limit on their size.
    for folder in covers.iter().map(PathBuf::as_path).chain(["/dev", "/"].map(Path::new)) {
        bwrap.arg("--remount-ro").arg(folder);
    }
    bwrap.args(["--chdir", "/", "--", PROGRAM]);
    Ok(bwrap)
}

struct Mounts {
    bwrap: Command,
    hidden: Vec<PathBuf>,
    /// The empty folders that lie over hidden ones.
    covers: Vec<PathBuf>,
}

impl Mounts {
    /// Shows `path` if the host has it, less whatever is hidden below it.
    fn show(&mut self, how: &str, path: &Path) {
        let Ok(source) = path.canonicalize() else { return };
        self.bwrap.arg(how).arg(&source).arg(path);
        self.covers.retain(|cover| !cover.starts_with(path));
        for hidden in &self.hidden {
            let Some(below) = hidden.strip_prefix(&source).ok().filter(|below| *below != Path::new("")) else {
                continue;
            };
            let inside = path.join(below);
            if self.covers.iter().any(|cover| cover.starts_with(path) && inside.starts_with(cover)) {
                continue;
            }
            if hidden.is_dir() {
                self.bwrap.arg("--tmpfs").arg(&inside);
                self.covers.push(inside);
            } else {
                self.bwrap.args(["--ro-bind", "/dev/null"]).arg(inside);
            }
        }
    }
}

/// The canonical forms of those paths that exist, each folder before what lies in it.
fn outermost_first<'a>(paths: impl Iterator<Item = &'a Path>) -> Vec<PathBuf> {
    let mut paths: Vec<_> = paths.filter_map(|path| path.canonicalize().ok()).collect();
    paths.sort();
    paths.dedup();
    paths
}

fn etc_paths() -> Vec<PathBuf> {
    let etc = Path::new("/etc");
    let present: Vec<_> = fs::read_dir(etc).into_iter().flatten().flatten().map(|entry| entry.file_name()).collect();
    let matching = |pattern: &&str| match pattern.strip_suffix('*') {
        Some(start) => {
            let names = present.iter().filter(|name| name.as_encoded_bytes().starts_with(start.as_bytes()));
            names.map(|name| etc.join(name)).collect()
        }
        None => vec![etc.join(pattern)],
    };
    ETC.iter().flat_map(matching).collect()
}

/// The supervisor is started with no `PATH`, so the search happens here.
fn locate(program: &Path) -> Option<PathBuf> {
    if program.components().count() > 1 {
        return program.canonicalize().ok();
    }
    let path = env::var_os("PATH").unwrap_or_else(|| "/usr/local/bin:/usr/bin:/bin".into());
    env::split_paths(&path).filter(|folder| folder.is_absolute()).map(|f| f.join(program)).find(|file| file.is_file())
}

/// Bubblewrap follows symlinks, and one could have been swapped in just before it looked.
fn check_mount() -> io::Result<()> {
    let mounted = env::var_os(PATH_VARIABLE).and_then(|workspace| identity(workspace.as_ref()));
    if mounted.is_some() && mounted == env::var(IDENTITY_VARIABLE).ok() { Ok(()) } else { Err(io::Error::other(GONE)) }
}

/// Run by the supervisor, inside, before any command. It fails if the wrong folder was mounted.
pub fn settle() -> io::Result<()> {
    check_mount()?;
    let accounts = Path::new(ACCOUNTS);
    fs::write(accounts.join("passwd"), format!("{USER}:x:{USER_ID}:{USER_ID}::{HOME}:/bin/sh\n"))?;
    fs::write(accounts.join("group"), format!("{USER}:x:{USER_ID}:\n"))?;
    fs::write(accounts.join("hosts"), "127.0.0.1 localhost\n::1 localhost\n")
}
