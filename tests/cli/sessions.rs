//! `candor sessions`.

use super::*;

fn sessions(rig: &Rig, args: &[&str]) -> Ran {
    Ran::of(candor(rig, &["sessions"]).args(args))
}

#[test]
fn the_list_pages_through_all_newest_first() {
    let rig = Rig::start();
    assert_eq!(sessions(&rig, &["list"]).says("no sessions").ok(), "");
    let made: Vec<_> = (0..60).map(|_| rig.server.create(json!({})).id).collect();
    let listed = json_lines(&sessions(&rig, &["list", "--json"]).ok());
    assert_eq!(listed.iter().rev().map(|session| session["id"].str()).collect::<Vec<_>>(), made);
    assert_eq!(sessions(&rig, &["list"]).ok().lines().count(), 1 + made.len());
}

#[test]
fn show_has_every_turn_and_how_to_resume_the_last() {
    let rig = Rig::start();
    let session = rig.session(script![]);
    (0..30).for_each(|number| drop(session.prompt(&format!("Prompt {number}.")).ok()));
    rig.model.script(script![bash("true"), Http::error(401)]);
    session.prompt("The last.");
    let shown = sessions(&rig, &["show", &session.id]).ok();
    for wanted in ["> Prompt 0.\nDone.\n✓ Completed", "> Prompt 29.", "completed      bash_run", "unsafe", "--resume"]
    {
        assert_contains(&shown, wanted);
    }
    let lines = json_lines(&sessions(&rig, &["show", "--json", &session.id]).ok());
    assert_eq!((lines.len(), lines[0]["id"].str(), lines[31]["status"].str()), (32, session.id.as_str(), "failed"));
}

#[test]
fn the_local_data_folder_needs_no_server_and_no_model() {
    let rig = without_server(script![write("kept.txt", "mine")]);
    let bare = |args: &[&str]| {
        let mut command = candor(&rig, &["sessions"]);
        command.args(args).env_remove("CANDOR_CONFIG").env("CANDOR_DATA_DIR", &rig.data_dir);
        Ran::of(command.envs(rig.database_url.iter().map(|url| ("CANDOR_DATABASE_URL", url))))
    };
    run(&rig, &[YOLO, "Tidy up.\nAnd more."]).exits(0);
    assert_contains(bare(&["list"]).ok(), "idle     Tidy up.…");
    let id = json_lines(&bare(&["list", "--json"]).ok())[0]["id"].str().to_owned();
    assert_contains(bare(&["show", &id]).ok(), "> And more.");

    assert_eq!(bare(&["delete", &id]).ok(), format!("Deleted {id}."));
    assert_eq!((bare(&["list"]).ok().as_str(), rig.read("kept.txt").as_str()), ("", "mine"));
    bare(&["show", &id]).exits(1).says("no such session");
    bare(&["delete", &id]).exits(1).says(&format!("cannot delete {id}"));
}

#[test]
fn delete_takes_several_and_spares_the_rest() {
    let rig = Rig::start();
    let [first, second, kept] = [(); 3].map(|()| rig.server.create(json!({})).id);
    let closed = json_lines(&sessions(&rig, &["delete", "--json", &first, &second]).ok());
    json!(closed).assert_fits(json!([{"session_id": first}, {"session_id": second}]));
    rig.server.get("/sessions").ok()["sessions"].assert_fits(json!([{"id": kept}]));
}
