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
    refused(project.read("huge"), "binary data (16777217 bytes)");
    project.set("paper", "%PDF-1.7\n1 0 obj\n");
    refused(project.read("paper"), "pdftotext");
    project.set("nul.js", "split('\0')\n");
    has(&project.read("nul.js").unwrap(), "split('␀')\n[␀ marks NUL");
}

#[test]
fn a_log_that_is_too_large_to_load_is_read_and_searched_in_pieces() {
    let line = |number: usize| format!("{number:>1000}\n");
    let project = Project::with(&[("log", &String::from_iter((1..=17_000).map(line)))]);
    // The first piece ends with line 1,048.
    for first in [1, 1048, 1049, 16_999] {
        let page = project.page("log", Some(first), Some(2)).unwrap().text;
        has(&page, &format!("{}{}[Lines {first}-{} of 17000.", line(first), line(first + 1), first + 1));
    }
    refused(project.page("log", Some(17_001), None), "The last line is 17000");
    has(&project.grep("16999", None, None).unwrap(), "searched only if given as `directory`: log.");
    assert!(project.grep("16999", Some("log"), None).unwrap().starts_with("log:16999:"));
}

#[test]
fn a_notebook_is_shown_without_its_base64_and_can_be_edited() {
    let plot = "iVBORw0KGgo+/A\\n".repeat(9000);
    let notebook = |plot, code| format!("{{\n \"image/png\": \"{plot}\\\\n\",\n \"source\": [\"{code}\\n\"]\n}}\n");
    let project = Project::with(&[("a.ipynb", &notebook(&plot, "plot()"))]);
    has(&project.read("a.ipynb").unwrap(), "]\n{\n \"image/png\": \"…\",\n \"source\": [\"plot()\\n\"]\n}\n");
    refused(project.edit(write("a.ipynb", "{}")), "file_replace");
    project.edit(replace("a.ipynb", "plot()", "draw()")).unwrap();
    assert_eq!(project.text("a.ipynb"), notebook(&plot, "draw()"));
}

#[test]
fn a_name_that_cannot_be_typed_is_offered_as_it_is() {
    for (real, typed) in [("9.05\u{202F}AM", "9.05 AM"), ("e\u{301}te\u{301}/e\u{301}", "été/é"), ("it’s", "it's")]
    {
        let project = Project::with(&[(real, "")]);
        let Mistake(told) = project.read(typed).unwrap_err();
        has(&told, &format!("Did you mean \"{real}\"?"));
        let escaped = told.split_once("in JSON, write ").unwrap().1.trim_end_matches('.');
        assert!(escaped.is_ascii() && serde_json::from_str::<String>(escaped).unwrap() == real, "{told}");
        assert_eq!(project.glob(&format!("**/{typed}"), None).unwrap(), format!("{real}\n"));
    }
}
