//! An edit changes only its own bytes, however the file was saved.

use fastrand::Rng;

use super::*;

#[track_caller]
fn check(before: &[u8], edit: Edit, after: &[u8]) {
    let project = Project::with(&[]);
    project.set("f", before);
    project.read("f").unwrap();
    project.edit(edit).unwrap();
    assert_eq!(project.bytes("f").escape_ascii().to_string(), after.escape_ascii().to_string());
}

#[test]
fn line_ends_and_marks_are_kept() {
    check(b"\xEF\xBB\xBFone\r\ntwo\r\nthree\r\n", replace("f", "one\ntwo", "1\n2"), b"\xEF\xBB\xBF1\r\n2\r\nthree\r\n");
    check(b"one\r\ntwo", replace("f", "one\r\ntwo", "1\r\n2\r\n3"), b"1\r\n2\r\n3");
    check(b"one\rtwo\r", replace("f", "one\n", "1\n1b\n"), b"1\r1b\rtwo\r");
    check(b"a\r\nb\nc\r\nd\n", replace("f", "a\nb\nc\nd", "A\nb\nc\nD"), b"A\r\nb\nc\r\nD\n");
    check(b"10%\r20%\ndone\n", replace("f", "done", "ok"), b"10%\r20%\nok\n");
    check(b"a \t\nb\n\n\n", patch("f", "@@\n a\n-b\n+c"), b"a \t\nc\n\n\n");
}

#[test]
fn a_whole_new_text_is_saved_as_the_old_one_was() {
    check(b"\xEF\xBB\xBFa\r\nb\r\n", write("f", "a\nx\nb\n"), b"\xEF\xBB\xBFa\r\nx\r\nb\r\n");
    check(b"\xEF\xBB\xBFa\n", write("f", "\u{FEFF}b\n"), b"\xEF\xBB\xBFb\n");
    check(&utf16("\u{FEFF}a\r\n"), write("f", "é\n😀\n"), &utf16("\u{FEFF}é\r\n😀\r\n"));
    check(b"a\nb\n", write("f", "a\r\nb\r\n"), b"a\r\nb\r\n");
}

#[test]
fn other_encodings_are_kept() {
    check(b"caf\xE9 \x80\x81\n", replace("f", "café", "thé"), b"th\xE9 \x80\x81\n");
    check(b"\x93\xFA\x96\x7B = 1\n", replace("f", "= 1", "= 2"), b"\x93\xFA\x96\x7B = 2\n");
    check(b"\x95\x5C\\a\n", replace("f", "\\a", "/a"), b"\x95\x5C/a\n");
    check(b"M\xFCller\n", replace("f", "ü", "ue"), b"Mueller\n");
    check(b"caf\xE9s th\xE9 s\n", replace_all("f", "s", "x"), b"caf\xE9x th\xE9 x\n");
    check(&utf16("no mark\r\n"), replace("f", "no", "sans"), &utf16("sans mark\r\n"));
    check(b"\xFF\xFEa\0\x00\xD8b\0\n", replace("f", "b", "c"), b"\xFF\xFEa\0\x00\xD8c\0\n");
    check(b"\xC3\xA9 \xFF old\n", replace("f", "é \u{FFFD} old", "é \u{FFFD} new"), b"\xC3\xA9 \xFF new\n");
}

#[test]
fn an_edit_that_would_lose_bytes_is_refused() {
    let project = Project::with(&[]);
    for (bytes, edit, words) in [
        (&b"caf\xE9\n"[..], replace("f", "café", "日本"), "iconv"),
        (b"\xC3\xA9 a\xFFb\n", replace("f", "a\u{FFFD}b", "x\u{FFFD}y"), "would lose them"),
        (b"\x95\x5C\x8E\xA6 \x83\x5C\n", replace_all("f", "\\", "/"), "two-byte"),
        (b"a\r\n\xB1\x95\x5C\r\n", replace("f", "\\", "/"), "two-byte"),
        (b"\xB3\x5C\xA5\x5C\n", replace_all("f", "\\", "/"), "two-byte"),
        (b"\x7FELF\0\0\0\0abc", replace("f", "abc", "x"), "binary"),
        (b"\xFF\xFE\0\0a\0\0\0", write("f", "UTF-32"), "binary"),
    ] {
        project.set("f", bytes);
        refused(project.edit(edit), words);
        assert_eq!(project.bytes("f"), bytes);
    }
}

/// A way to save text, written apart from the code under test. In `words`, U+FFFD stands for invalid bytes.
struct Style {
    mark: &'static [u8],
    words: &'static [&'static str],
    encode: fn(char) -> Vec<u8>,
}

const UNICODE: &[&str] = &["a", "\t", " ", "é", "e\u{301}", "日本", "😀", "\u{A0}", "+", "-", "@@", "\\"];
const STYLES: [Style; 6] = [
    Style { mark: b"", words: UNICODE, encode: |c| c.to_string().into() },
    Style { mark: b"\xEF\xBB\xBF", words: UNICODE, encode: |c| c.to_string().into() },
    Style { mark: b"\xFF\xFE", words: UNICODE, encode: |c| utf16(&c.to_string()) },
    Style {
        mark: b"\xFE\xFF",
        words: UNICODE,
        encode: |c| c.to_string().encode_utf16().flat_map(u16::to_be_bytes).collect(),
    },
    Style { mark: b"", words: &["a", " ", "é ", "ñ "], encode: |c| vec![u8::try_from(c).unwrap()] },
    Style {
        mark: b"",
        words: &["a", " ", "é\u{FFFD}"],
        encode: |c| if c == '\u{FFFD}' { vec![0xFF] } else { c.to_string().into() },
    },
];

#[test]
fn any_edit_of_any_file_changes_only_its_own_bytes() {
    let project = Project::with(&[]);
    for seed in 0..900 {
        let mut rng = Rng::with_seed(seed);
        let style = &STYLES[rng.usize(..STYLES.len())];
        let ends = rng.choice([&["\n"][..], &["\r\n"], &["\r"], &["\n", "\r\n"]]).unwrap();
        let count = rng.usize(2..9);
        let mut lines = Vec::from_iter((0..count).map(|number| {
            let words = String::from_iter((0..rng.usize(..5)).map(|_| *rng.choice(style.words).unwrap()));
            (format!("<{number}>{words}"), *rng.choice(ends).unwrap())
        }));
        if rng.bool() {
            lines[count - 1].1 = "";
        }
        let saved = |lines: &[(String, &str)]| {
            let text = lines.iter().flat_map(|(text, end)| text.chars().chain(end.chars()));
            Vec::from_iter(style.mark.iter().copied().chain(text.flat_map(style.encode)))
        };
        let shown = |lines: &[(String, &str)]| {
            String::from_iter(lines.iter().flat_map(|(text, end)| [&**text, if end.is_empty() { "" } else { "\n" }]))
        };

        let at = rng.usize(..count - 1);
        let mut edited = lines.clone();
        let (old, new) = (&lines[at].0, lines[at].0.replace('>', ">new"));
        let change = match rng.u8(..3) {
            0 => {
                edited[at].0.clone_from(&new);
                format!("-{old}\n+{new}\n")
            }
            1 => {
                edited.insert(at + 1, ("new".into(), lines[at].1));
                format!(" {old}\n+new\n")
            }
            _ => format!("-{}\n", edited.remove(at).0),
        };
        let from = rng.usize(..=at);
        let context = |lines: &[(String, &str)]| String::from_iter(lines.iter().map(|(text, _)| format!(" {text}\n")));
        let edit = match rng.u8(..3) {
            0 => write("f", &shown(&edited)),
            1 => replace("f", &shown(&lines[from..]), &shown(&edited[from..])),
            _ => {
                let (above, below) = (context(&lines[from..at]), context(&lines[at + 1..]));
                patch("f", &format!("@@ -{},1 +1,1 @@\n{above}{change}{below}", rng.u8(..12)))
            }
        };

        project.set("f", saved(&lines));
        assert!(project.read("f").unwrap().starts_with(&shown(&lines)), "seed {seed}");
        project.edit(edit.clone()).unwrap_or_else(|mistake| panic!("seed {seed}: {edit:?}: {mistake:?}"));
        assert_eq!(project.bytes("f"), saved(&edited), "seed {seed}: {edit:?}");
    }
}
