//! The editor's operations.

use super::*;

#[test]
fn a_listing_is_paged_by_name() {
    let project = Project::with(&[("b", "12"), (".hidden", ""), ("c/x", "")]);
    project.link("d", project.path("c"));
    project.link("e", "..");
    let page = |after| project.workspace.list("", after, 3).unwrap();
    let (first, second) = (page(None), page(Some("c")));
    assert_eq!((first.next_cursor.as_deref(), &second.next_cursor), (Some("c"), &None));
    let entries = first.entries.iter().chain(&second.entries).map(|e| (e.path.as_str(), e.kind, e.size, e.link));
    assert_eq!(
        Vec::from_iter(entries),
        [
            (".hidden", EntryKind::File, Some(0), false),
            ("b", EntryKind::File, Some(2), false),
            ("c", EntryKind::Folder, None, false),
            ("d", EntryKind::Folder, None, true),
            ("e", EntryKind::Other, None, true),
        ]
    );
    assert!(matches!(project.workspace.list("b", None, 1), Err(FileError::NotAFolder)));
    assert!(matches!(project.workspace.list("z", None, 1), Err(FileError::NotFound)));
}

#[test]
fn a_change_goes_ahead_only_if_its_condition_holds() {
    let project = Project::with(&[]);
    let put = |bytes: &[u8], condition| project.workspace.put("a/f", bytes, condition);
    assert!(matches!(put(b"x", Condition::Exists), Err(FileError::Changed)));
    assert!(!project.path("a").exists());
    let first = put(b"\0\xFF\r\n", Condition::Absent).unwrap();
    let content = project.workspace.get("a/f").unwrap();
    assert_eq!((&content.bytes[..], &content.etag), (&b"\0\xFF\r\n"[..], &first));
    assert!(matches!(put(b"x", Condition::Absent), Err(FileError::Changed)));

    let second = put(b"2", Condition::Matches(vec!["other".into(), format!("\"{first}\"")])).unwrap();
    let stale = Condition::Matches(vec![first]);
    assert!(matches!(put(b"x", stale.clone()), Err(FileError::Changed)));
    assert!(matches!(project.workspace.remove("a/f", stale), Err(FileError::Changed)));
    assert!(matches!(put(&vec![0; MAX_FILE_BYTES + 1], Condition::Any), Err(FileError::TooLarge { .. })));
    assert_eq!(project.text("a/f"), "2");
    project.workspace.remove("a/f", Condition::Matches(vec![second])).unwrap();
    assert!(matches!(project.workspace.get("a/f"), Err(FileError::NotFound)));
}

#[test]
fn removing_takes_one_name_and_no_more() {
    let project = Project::with(&[("a/f", "x")]);
    project.link("link", "a/f");
    let remove = |path| project.workspace.remove(path, Condition::Any);
    remove("link").unwrap();
    assert!(matches!(remove("a"), Err(FileError::Invalid(_))));
    remove("a/f").unwrap();
    remove("a").unwrap();
    assert!(matches!(remove("a"), Err(FileError::NotFound)));
    assert!(["", ".", "..", "../root"].into_iter().all(|root| remove(root).is_err()));
    assert_eq!(project.read(".").unwrap(), "[Empty.]");
}
