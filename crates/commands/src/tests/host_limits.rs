//! The limits on CPU and disk. Those that need the host's support are ignored unless asked for: see
//! docs/internals/testing.md.

use super::*;

fn from_host(variable: &str) -> PathBuf {
    std::env::var_os(variable).unwrap_or_else(|| panic!("set {variable}")).into()
}

fn capped(cgroup: Option<PathBuf>, tenant: &str, sandbox: Option<SandboxSettings>) -> Session {
    Session::with(|options| {
        options.settings = Arc::new(CommandSettings { max_cpu_percent: 20, cgroup, ..CommandSettings::default() });
        (options.tenant, options.sandbox) = (tenant.into(), sandbox);
    })
}

#[tokio::test]
async fn without_a_usable_cgroup_commands_run_and_the_cause_is_named() {
    let imitation = |controllers: &str, members: &str| {
        let folder = TempDir::new().unwrap();
        fs::write(folder.path().join("cgroup.controllers"), controllers).unwrap();
        fs::write(folder.path().join("cgroup.procs"), members).unwrap();
        Some(folder)
    };
    for (folder, cause) in [
        (None, "`commands.cgroup`"),
        (TempDir::new().ok(), "no cgroup v2 folder"),
        (imitation("cpuset memory\n", ""), "lacks the cpu controller"),
        (imitation("cpu\n", "12\n"), "holds processes"),
        (imitation("cpu\n", ""), "Delegate it to the server's user"),
    ] {
        let session = capped(folder.as_ref().map(|folder| folder.path().into()), "acme", None);
        let unenforced = check_limits(session.options.clone()).await.unwrap();
        assert!(unenforced.cpu.as_ref().unwrap().contains(cause), "{unenforced:?}");
        assert!(session.run("true").await.succeeded());
    }
}

#[tokio::test]
#[ignore = "needs a delegated cgroup v2 folder in CANDOR_TEST_CGROUP"]
async fn commands_are_throttled_in_a_group_that_goes_with_their_session() {
    let root = from_host("CANDOR_TEST_CGROUP");
    let abandoned = root.join("commands/tenant-dead/session");
    fs::create_dir_all(&abandoned).unwrap();
    for sandbox in [None, Some(SandboxSettings::default())] {
        let session = capped(Some(root.clone()), "busy", sandbox);
        assert_eq!(check_limits(session.options.clone()).await, Ok(Unenforced::default()));
        assert_eq!(session.run("ls /proc/self/fd").await.stdout, "0\n1\n2\n3\n", "the way in is not inherited");
        let (id, running) = session.start("setsid sh -c 'while :; do :; done' & while :; do :; done").await;

        let tenant = root.join("commands/tenant-busy");
        let group =
            fs::read_dir(&tenant).unwrap().map(|entry| entry.unwrap().path()).find(|path| path.is_dir()).unwrap();
        let read = |file| fs::read_to_string(group.join(file)).unwrap();
        let stat = |name| -> u64 {
            read("cpu.stat").lines().find_map(|line| line.strip_prefix(name)).unwrap().trim().parse().unwrap()
        };
        eventually("it has been throttled for long", || stat("nr_throttled") >= 20).await;
        assert!(stat("usage_usec") < (stat("nr_periods") + 5) * 25_000, "{}", read("cpu.stat"));
        assert_eq!((read("cpu.max").trim(), read("cgroup.procs").lines().count()), ("20000 100000", 2));

        session.shell.stop(id).await;
        assert_eq!(finish(running).await.status, TaskStatus::Stopped);
        session.shell.close().await;
        assert!(!tenant.exists() && !abandoned.exists());
    }
}

#[test]
fn a_limit_on_disk_that_cannot_hold_is_not_passed_off_as_in_force() {
    // No volume is as large as this limit, so it is not in force with quotas either.
    let folder = TempDir::new().unwrap();
    let cause = check_disk_limit(folder.path(), 1 << 40).unwrap_err();
    assert!(cause.contains("prjquota") || cause.contains("no larger"), "{cause}");
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0);
}

#[test]
fn each_tenant_keeps_a_project_id_of_its_own() {
    let folder = TempDir::new().unwrap();
    let (registry, missing) = (folder.path().join("quotas"), folder.path().join("missing"));
    let ids = || Vec::from_iter(fs::read_dir(&registry).unwrap().map(|entry| entry.unwrap().path()));
    let register =
        |tenant| assert!(limit_disk(&registry, tenant, &missing, 8).unwrap_err().contains("cannot be opened"));
    register("acme");
    register("acme");
    let [first] = &ids()[..] else { panic!("{:?}", ids()) };

    fs::remove_file(first).unwrap();
    std::os::unix::fs::symlink("another tenant, whose name has the same id", first).unwrap();
    register("acme");
    register("acme");
    assert_eq!(ids().len(), 2);
}

#[tokio::test]
#[ignore = "needs a folder with project quotas in CANDOR_TEST_QUOTAS"]
async fn a_tenants_workspaces_share_one_limit_and_leave_others_theirs() {
    let folder = TempDir::new_in(from_host("CANDOR_TEST_QUOTAS")).unwrap();
    assert_eq!(check_disk_limit(folder.path(), 8), Ok(()));
    let session = |name: &str, tenant: &str, old_bytes: usize| {
        let workspace = folder.path().join(name);
        fs::create_dir_all(workspace.join("old")).unwrap();
        fs::write(workspace.join("old/file"), vec![1; old_bytes]).unwrap();
        assert_eq!(limit_disk(&folder.path().join("quotas"), tenant, &workspace, 8), Ok(()));
        Session::with(|options| (options.workspace, options.sandbox) = (workspace, Some(SandboxSettings::default())))
    };
    let (first, second, bystander) = (session("a", "busy", 3 << 20), session("b", "busy", 0), session("c", "quiet", 0));
    let write = "dd if=/dev/zero of=old/new bs=1M count=3 conv=fsync";

    assert!(first.run(write).await.succeeded());
    let refused = second.run(write).await;
    assert!(refused.stderr.contains("quota") || refused.stderr.contains("No space"), "{refused:?}");
    assert!(bystander.run(write).await.succeeded());
    let escape = second.run("chattr -p 0 old").await;
    assert!(escape.exit_code == Some(1) && !second.run(write).await.succeeded(), "{escape:?}");

    first.run("rm old/*; sync").await;
    assert!(second.run(write).await.succeeded());
}
