//! The whole workspace as a tar.

use std::fs;

use super::*;

/// What this `tar` command writes.
fn tar(rig: &Rig, arguments: &str) -> Vec<u8> {
    rig.sh(&format!("tar -f ../upload.tar {arguments}"));
    fs::read(rig.folder().join("upload.tar")).unwrap()
}

fn managed(rig: &Rig) -> Session {
    rig.session_with(json!({"repo_path": null}), script![])
}

#[test]
fn a_repository_goes_in_and_comes_out_the_same() {
    let rig = Rig::start();
    rig.sh(&format!("{ASSORTMENT}; chmod +x run.sh; echo binary > .gitignore; git init -q; touch {}", "n".repeat(200)));
    for arguments in ["-c .", "-cz ."] {
        let session = managed(&rig);
        assert_eq!(session.send("PUT", "/workspace", tar(&rig, arguments)).ok()["symlinks"], 1);
        let download = session.get("/workspace");
        assert_eq!(download.header("content-type"), "application/x-tar");
        fs::write(rig.folder().join("download.tar"), download.body).unwrap();
        rig.sh("rm -rf ../copy; mkdir ../copy; tar -xf ../download.tar -C ../copy");
        assert_eq!(tree(&rig, "../copy"), tree(&rig, "."));
    }
}

#[test]
fn an_upload_replaces_only_its_own_files_and_only_between_turns() {
    let rig = Rig::start();
    rig.sh("echo new > a");
    let upload = tar(&rig, "-c a");
    rig.sh("echo old > a; echo kept > b");
    let session = rig.session(script![reply!["a", &Gate::new()]]);
    let mut stream = session.start("Go.");
    stream.until("StreamDelta");
    session.send("PUT", "/workspace", upload.clone()).refused(409);
    session.cancel();
    stream.turn();
    session.send("PUT", "/workspace", upload).ok().assert_fits(json!({"files": 1, "bytes": 4}));
    assert_eq!(rig.sh("cat a b"), "new\nkept");
}

#[test]
fn a_bad_archive_changes_nothing_inside_or_outside() {
    let rig = Rig::start();
    rig.sh("mkdir ../outside ../target; echo x > good; seq 9999 > evil; ln -s ../outside out");
    let renamed = |name: &str| tar(&rig, &format!("-cP --transform 's,^evil,{name},' good out evil"));
    let session = rig.session_with(json!({"repo_path": rig.folder().join("target")}), script![]);
    for upload in [
        renamed("../outside/evil"),
        renamed(rig.folder().join("outside/evil").to_str().unwrap()),
        renamed("out/evil"),
        tar(&rig, "-c good evil")[..4096].to_vec(),
        tar(&rig, "-cz good evil")[..4096].to_vec(),
        b"<html>This is no tar.</html>".repeat(100),
    ] {
        assert_eq!(session.send("PUT", "/workspace", upload).expect(422)["code"], "invalid_archive");
        assert_eq!(rig.sh("find ../outside ../target -mindepth 1"), "");
    }
    rig.sh("ln -s ../outside ../target/out");
    session.send("PUT", "/workspace", tar(&rig, "-c --transform 's,^,out/,' evil")).refused(422);
    assert_eq!(rig.sh("ls ../outside"), "");
}

#[test]
fn an_archive_has_a_limit_of_its_own_and_half_of_one_never_passes_for_whole() {
    let rig = Setup::new().toml("snapshots.max_archive_bytes = 40_000_000").start();
    let session = managed(&rig);
    rig.sh("truncate -s 34M a b");
    assert_contains(session.send("PUT", "/workspace", tar(&rig, "-cz a b")).refused(413), "max_archive_bytes");
    assert_eq!(session.get("/files").ok()["entries"], json!([]));
    for name in ["a", "b"] {
        session.send("PUT", "/workspace", tar(&rig, &format!("-c {name}"))).ok();
    }
    let download = session.client.try_send("GET", &session.path("/workspace"), "");
    assert!(download.ok().is_none_or(|reply| reply.status == 413));
}
