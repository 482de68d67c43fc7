//! `file_read`.

use super::*;
use crate::read::MAX_READ_BYTES;

#[test]
fn a_page_says_how_to_go_on() {
    let project = Project::with(&[("f", "a\nb\nc"), ("empty", "")]);
    let page = |offset, limit| project.page("f", offset, limit).map(|output| output.text);
    assert_eq!(page(None, None).unwrap(), "a\nb\nc");
    assert_eq!(page(Some(0), Some(2)).unwrap(), "a\nb\n[Lines 1-2 of 3. Continue with offset=3.]");
    assert_eq!(page(Some(3), Some(usize::MAX)).unwrap(), "c\n[Lines 3-3 of 3.]");
    refused(page(Some(usize::MAX), None), "The last line is 3");
    assert_eq!(project.read("empty").unwrap(), "[Empty.]");
}

#[test]
fn pages_are_bounded_and_add_up_to_the_file() {
    let whole = String::from_iter((0..9000).map(|number| format!("línea {number}\n")));
    let project = Project::with(&[("f", &whole)]);
    let mut read = String::new();
    while read.len() < whole.len() {
        let page = project.page("f", Some(read.lines().count() + 1), None).unwrap().text;
        assert!(page.len() < MAX_READ_BYTES + 100);
        read += page.split_once('[').unwrap().0;
    }
    assert_eq!(read, whole);
    project.edit(write("f", "seen in full")).unwrap();
}

#[test]
fn a_huge_line_is_cut_between_characters_and_does_not_count_as_seen() {
    let project = Project::with(&[("f", &format!("x{}\nnext\n", "é".repeat(20_000)))]);
    let page = project.read("f").unwrap();
    assert!(page.len() < MAX_READ_BYTES + 150);
    has(&page, "é…\n[Cut from 40002 bytes. Use a command to see the rest.]\n[Lines 1-1 of 2. Continue with offset=2.]");
    project.page("f", Some(2), None).unwrap();
    refused(project.edit(write("f", "x")), "Remove the file with a command");
}

#[test]
fn line_ends_that_are_not_shown_are_named() {
    for (text, ends) in [("a\r\nb\r\n", "CRLF"), ("a\rb\r", "CR"), ("a\r\nb\n", "mixed CRLF and LF")] {
        let project = Project::with(&[("f", text)]);
        has(&project.read("f").unwrap(), &format!("a\nb\n[The file has {ends} line ends"));
        has(&project.edit(write("f", "a\nb\n")).unwrap(), &format!("keeps its {ends} line ends"));
    }
}

#[test]
fn what_is_not_plain_text_is_named() {
    let project = Project::with(&[]);
    project.set("legacy", b"caf\xE9\n");
    project.set("binary", b"\0\x01\x02\x03");
    fs::File::create(project.path("huge")).unwrap().set_len(MAX_FILE_BYTES as u64 + 1).unwrap();
    assert_eq!(project.read("legacy").unwrap(), "café\n[The file is not UTF-8, and is shown as Windows-1252.]");
    refused(project.read("binary"), "binary data (4 bytes)");
    refused(project.read("huge"), "16 MiB");
}
