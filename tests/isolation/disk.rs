//! A full disk can be freed, and nothing stays on it that no session owns.

use std::{fs, io, path::PathBuf, thread};

use super::*;

/// A server whose data folder is a disk of 16 MiB, with a session of each of two tenants.
struct SmallDisk {
    rig: Rig,
    admin: Client,
    hog: Session,
    bystander: Session,
}

impl SmallDisk {
    fn start(database: Database) -> Self {
        let mount = r#"mkdir -p data && mount -t tmpfs -o size=16m tmpfs data &&
            "$0" keys create --admin "$2" "$3" > repo/admin.key && exec "$0" "$@""#;
        let setup = hosted().database(database);
        let setup = setup.toml("cluster.storage_patience_ms = 300").provider("context_window = 1000000");
        let rig = setup.wrapper(&["unshare", "--map-root-user", "--mount", "sh", "-c", mount]).start();
        let admin = rig.server.with_key(&rig.written("admin.key"));
        let session_of = |tenant: &str| {
            let key = admin.post("/admin/keys", json!({"tenant": tenant})).ok();
            managed(&rig.server.with_key(key["key"].str()))
        };
        let disk = Self { hog: session_of("hog"), bystander: session_of("quiet"), admin, rig };
        if disk.rig.database_url.is_none() {
            wait_until("spare room is set aside", || disk.path("candor.spare").exists());
        }
        disk
    }

    /// The disk is mounted only for the server.
    fn path(&self, name: &str) -> PathBuf {
        format!("/proc/{}/root{}/{name}", self.rig.server.pid(), self.rig.data_dir.display()).into()
    }

    /// Fills the hog's workspace, and leaves SQLite no room in its log either.
    fn fill(&self) {
        let mut file = fs::File::create(self.path(&format!("workspaces/{}/big", self.hog.id))).unwrap();
        let full = io::copy(&mut io::Read::take(io::repeat(0), 32 << 20), &mut file).unwrap_err();
        assert_eq!(full.kind(), io::ErrorKind::StorageFull);
        if self.rig.database_url.is_none() {
            wait_until("no record fits", || self.hog.patch(json!({"title": "x".repeat(200)})).status == 503);
        }
    }

    fn check_freed(&self) {
        assert!(matches!(self.hog.get("").status, 401 | 404));
        assert!(!self.path(&format!("workspaces/{}", self.hog.id)).exists());
        self.bystander.send("PUT", "/files/content?path=f", vec![b'x'; 8 * MIB]).ok();
        self.bystander.prompt("Go.").ok();
    }
}

#[test]
fn deleting_the_session_or_the_tenant_that_filled_the_disk_frees_it() {
    for database in [Database::Sqlite, Database::Postgres] {
        let disk = SmallDisk::start(database.clone());
        disk.fill();
        disk.hog.delete("").ok();
        disk.check_freed();

        let disk = SmallDisk::start(database);
        disk.fill();
        disk.admin.delete("/admin/tenants/hog").expect(204);
        disk.check_freed();
    }
}

#[test]
fn a_full_disk_is_freed_even_when_the_spare_room_is_gone() {
    let disk = SmallDisk::start(Database::Sqlite);
    // An empty folder in its place keeps it from coming back.
    let spare = disk.path("candor.spare");
    wait_until("the folder is there first", || fs::remove_file(&spare).and_then(|()| fs::create_dir(&spare)).is_ok());
    disk.fill();
    disk.hog.delete("").ok();
    disk.check_freed();
}

#[test]
fn a_disk_that_journals_filled_is_freed_too() {
    let disk = SmallDisk::start(Database::Sqlite);
    let prompt = json!({"prompt": "log line ".repeat(25_000), "stream": false});
    // Forks fill the disk with copies, and need no model.
    disk.hog.post("/prompt", prompt).ok();
    assert!((0..200).any(|_| disk.hog.post("/fork", json!({})).status == 503), "the disk fills up");
    disk.admin.delete("/admin/tenants/hog").expect(204);
    disk.check_freed();
}

fn folders(rig: &Rig) -> Vec<String> {
    let list = |parent| fs::read_dir(rig.data_dir.join(parent)).into_iter().flatten();
    let entries = list("sessions").chain(list("workspaces"));
    let mut names: Vec<_> = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names.dedup();
    names
}

#[test]
fn a_create_or_a_fork_that_is_refused_or_fails_leaves_nothing() {
    let rig = hosted().start();
    let (client, mut outsider) = (rig.server.tenant("one"), Outsider::of(&rig));
    let session = client.with("idempotency-key", "k").create(json!({}));
    let session = client.attach(&session.id);
    session.prompt_with(json!({"prompt": "Look.", "images": [image(&png(4, 4, 9))]})).ok();
    let records = outsider.count("records");

    client.with("idempotency-key", "k").post("/sessions", json!({"title": "Another."})).expect(422);
    outsider.run(match rig.database_url {
        Some(_) => "ALTER TABLE heads ADD CONSTRAINT refuse CHECK (session = 1)",
        None => "CREATE TRIGGER refuse BEFORE INSERT ON heads BEGIN SELECT RAISE(ABORT, 'no'); END",
    });
    client.post("/sessions", json!({})).expect(503);
    session.post("/fork", json!({})).expect(503);
    rig.write("policy.json", json!({"limits": {"sessions": 1}}).to_string());
    rig.server.cli(&["tenants", "set", "one", "--policy", "repo/policy.json"]).ok();
    client.post("/sessions", json!({})).expect(429);
    session.post("/fork", json!({})).expect(429);

    assert_eq!(folders(&rig), [session.id]);
    assert_eq!((outsider.count("records"), outsider.count("reservations")), (records, 0));
}

#[test]
fn creates_and_forks_that_race_the_erasure_of_their_tenant_leave_nothing() {
    let rig = hosted().start();
    let admin = rig.server.with_key(&rig.server.cli(&["keys", "create", "--admin"]).ok());
    let client = rig.server.tenant("doomed");
    let session = managed(&client);
    session.prompt("Go.").ok();
    thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| (0..50).all(|_| session.post("/fork", json!({})).status != 401));
            scope.spawn(|| (0..50).all(|_| client.post("/sessions", json!({})).status != 401));
        }
        wait_until("some are made", || folders(&rig).len() > 3);
        admin.delete("/admin/tenants/doomed").expect(204);
    });
    let mut outsider = Outsider::of(&rig);
    assert_eq!((folders(&rig), outsider.count("sessions"), outsider.count("records")), (vec![], 0, 0));
}

#[test]
fn upkeep_removes_what_a_crash_left_and_nothing_else() {
    const HALF_MADE: &str = "00000000-0000-4000-8000-000000000001";
    const STRAY: &str = "00000000-0000-4000-8000-000000000002";
    let rig = hosted().start();
    let session = managed(&rig.server.tenant("one"));
    assert!(rig.server.stop().success());
    let mut outsider = Outsider::of(&rig);
    outsider.run(&format!(
        "INSERT INTO reservations VALUES (900, '{HALF_MADE}', 77); INSERT INTO records VALUES (900 * 4294967296 + 1, 'x')"
    ));
    rig.sh(&format!(
        "cd ../data; mkdir -p {{sessions,workspaces}}/{{{HALF_MADE},{STRAY}}}/a workspaces/notes sessions/staged-{STRAY} trash/old.1/a
         touch -d yesterday sessions/staged-*"
    ));

    rig.server.start();
    wait_until("they are removed", || folders(&rig) == [&session.id, "notes"]);
    wait_until("their rows are too", || outsider.count("records") + outsider.count("reservations") == 0);
    wait_until("only the stray workspace is in the trash", || rig.sh("ls ../data/trash | cut -d. -f1") == STRAY);
    session.prompt("Go.").ok();
}

#[test]
fn folders_that_a_restored_database_has_forgotten_are_never_erased() {
    let rig = Setup::new().database(Database::Sqlite).start();
    managed(&rig.server);
    rig.server.cli(&["backup", "repo/backup"]).ok();
    let chat = || {
        let message = json!({"id": "1", "role": "user", "parts": [{"type": "text", "text": "Go."}]});
        rig.server.post("/ai-sdk/chat", json!({"id": "chat", "messages": [message]})).stream().drain();
    };
    chat();
    let later = managed(&rig.server);
    rig.sh("for folder in ../data/workspaces/*; do echo work > $folder/file; done");
    rig.server.kill();
    rig.sh("rm ../data/{candor.db*,database-id}; cp backup/candor.db ../data");

    assert_contains(rig.server.cli(&["restore", "--in-place"]).stderr, "keep-strays");
    rig.server.start();
    wait_until("upkeep has looked", || rig.server.log().contains("stay for now"));
    chat();
    assert!(rig.data_dir.join("workspaces").join(later.id).join("file").exists());
    assert_eq!(rig.sh("cat ../data/trash/*/file"), "work");
}

#[test]
fn uploads_that_stall_leave_room_on_the_disk_for_journals() {
    let disk = SmallDisk::start(Database::Sqlite);
    let key = disk.admin.post("/admin/keys", json!({"tenant": "hog"})).ok();
    let _stalled: Vec<_> = (0..24)
        .map(|_| {
            let mut upload =
                begin(&disk.rig.server, key["key"].str(), "PUT", &disk.hog.path("/files/content?path=f"), 2 * MIB);
            // One that is refused is not read to its end.
            let _ = upload.write_all(&vec![b'x'; MIB]);
            upload
        })
        .collect();
    (0..5).for_each(|_| drop(disk.bystander.prompt("Go.").ok()));
}
