//! `glob_files`, `grep_search` and the editor's search.

use super::*;

fn tree() -> Project {
    Project::with(&[
        (".gitignore", "\u{FEFF}target/\r\n*.log\r\n/top.rs\r\n"),
        (".git/config", "needle"),
        (".git/info/exclude", "private.rs"),
        (".github/ci.yml", "needle"),
        ("a.log", "needle"),
        ("main.rs", "fn main() {\n    parse(needle)\n}\n"),
        ("private.rs", "needle"),
        ("src/.gitignore", "!kept.log\n/gen"),
        ("src/deep/top.rs", "Needle"),
        ("src/gen/x.rs", "needle"),
        ("src/kept.log", "needle"),
        ("src/lib.rs", ""),
        ("src/other.log", "needle"),
        ("target/out.rs", "needle"),
        ("top.rs", "needle"),
    ])
}

#[test]
fn globs_heed_ignore_files_unless_a_folder_is_named() {
    let project = tree();
    let absolute = format!("{}/*.rs", project.path("src").display());
    for (pattern, directory, found) in [
        ("*.rs", None, "main.rs\nsrc/deep/top.rs\nsrc/lib.rs\n"),
        ("**/*.{log,yml}", None, ".github/ci.yml\nsrc/kept.log\n"),
        ("./*.rs", None, "main.rs\n"),
        ("src/*.rs", None, "src/lib.rs\n"),
        (&absolute, None, "src/lib.rs\n"),
        ("src/**.rs", None, "src/deep/top.rs\nsrc/lib.rs\n"),
        ("src/deep/", None, "src/deep/top.rs\n"),
        ("*.log", Some("src"), "src/kept.log\n"),
        ("*", Some("target"), "target/out.rs\n"),
        ("target/*.rs", None, "target/out.rs\n"),
        ("src/*", None, "src/.gitignore\nsrc/deep/\nsrc/kept.log\nsrc/lib.rs\n"),
    ] {
        assert_eq!(project.glob(pattern, directory).unwrap(), found, "{pattern}");
    }
    has(&project.glob("out.rs", None).unwrap(), ".gitignore");
    refused(project.glob("[a", None), "not valid");
    refused(project.glob(&"{".repeat(2000), None), "braces");
    refused(project.glob("*", Some("srcs")), "Did you mean \"src\"");
    fs::remove_dir_all(project.path(".git")).unwrap();
    assert_eq!(project.glob("*.log", None).unwrap(), "src/kept.log\n");
}

#[test]
fn an_unusable_ignore_rule_is_passed_over() {
    let rules = format!("{}{}\n[z-a]\nb\n", "{".repeat(30_000), "}".repeat(30_000));
    let project = Project::with(&[(".gitignore", &rules), ("a", ""), ("b", "")]);
    assert_eq!(project.glob("?", None).unwrap(), "a\n");
}

#[test]
fn a_rule_that_the_limit_on_an_ignore_file_cuts_is_passed_over() {
    // The first 64 KiB end in `*`, which would hide every file.
    let rules = format!("b\n{}\n*.log\n", "#".repeat((64 << 10) - 4));
    let project = Project::with(&[(".gitignore", &rules), ("a", ""), ("b", "")]);
    assert_eq!(project.glob("?", None).unwrap(), "a\n");
}

#[test]
fn grep_finds_lines() {
    let project = tree();
    let main = "main.rs:2:    parse(needle)\n";
    for (pattern, directory, include, found) in [
        ("needle", None, None, &*format!(".github/ci.yml:1:needle\n{main}src/kept.log:1:needle\n")),
        (r"^\s+parse\(\w+\)$", None, Some("*.{rs,py}, *.md"), main),
        ("(?i)needle", Some("src"), Some("deep/*.rs"), "src/deep/top.rs:1:Needle\n"),
        ("(?i)needle", Some("src"), Some("src/**/*.rs"), "src/deep/top.rs:1:Needle\n"),
        ("needle", Some("a.log"), Some("*.log"), "a.log:1:needle\n"),
    ] {
        assert_eq!(project.grep(pattern, directory, include).unwrap(), found, "{pattern}");
    }
    has(&project.grep("parse(", None, None).unwrap(), &format!("{main}[`pattern` was taken as plain text"));
    refused(project.grep("a\nb", None, None), "one line");
    refused(project.grep("a", Some("absent"), None), "no such file");
}

#[test]
fn grep_sees_each_file_as_a_read_does() {
    let project = Project::with(&[("crlf", "a\r\ncafé\r\n"), ("mac", "a\rcafé\r"), ("zero", "\0\x01\ncafé\n")]);
    project.set("legacy", b"a\ncaf\xE9\n");
    project.set("utf16", utf16("\u{FEFF}a\r\ncafé"));
    assert_eq!(project.grep("^café$", None, None).unwrap(), "crlf:2:café\nlegacy:2:café\nmac:2:café\nutf16:2:café\n");
}

#[test]
fn answers_are_bounded_and_say_what_is_missing() {
    let project = Project::with(&[("long", &format!("{0}needle{0}", "é".repeat(9000)))]);
    let line = project.grep("needle", None, None).unwrap();
    assert!(line.len() < 330 && line.contains("éneedleé"), "{line}");

    (0..250).for_each(|number| project.set(&format!("many/{number}"), "hay"));
    has(&project.glob("many/*", None).unwrap(), "[Only the first 200 are shown. 250 match");
    has(&project.grep("hay", None, None).unwrap(), "[Only the first 100 are shown. 250 lines match, in 250 files.");

    project.set("huge", "a".repeat(MAX_FILE_BYTES + 1));
    project.set(&format!("{}f", "d/".repeat(70)), "straw");
    assert_eq!(
        project.grep("straw", None, None).unwrap(),
        format!(
            "No matches.\n[Large, and searched only if given as `directory`: huge.]\n\
             [Too large, too deep or not readable, and left out: 1, such as {}d.]",
            "d/".repeat(64)
        )
    );

    let args = GlobArgs { pattern: "*".into(), directory: None };
    has(&project.workspace.glob(&args, &AtomicBool::new(true)).unwrap().text, "ended before it had seen every file");
}

#[test]
fn the_pages_of_a_search_add_up() {
    let project = Project::with(&[("a/b", "x.\nX.\nx.\n"), ("a-b", "xy\nx.\n"), ("a/c/d", "x.\n"), ("é", "x.\nx.")]);
    let search = |search: &Search| project.workspace.search(search, &GO_ON);
    let all = search(&Search { query: "x.".into(), ..Search::default() }).unwrap();
    assert_eq!((all.matches.len(), &all.next_cursor, all.incomplete), (7, &None, false));
    for limit in 1..8 {
        let mut query = Search { query: "x.".into(), limit: Some(limit), ..Search::default() };
        let mut paged = Vec::new();
        for _ in 0..7_usize.div_ceil(limit) {
            let page = search(&query).unwrap();
            paged.extend(page.matches);
            query.cursor = page.next_cursor;
        }
        assert_eq!((&paged, query.cursor), (&all.matches, None));
    }
    for wrong in [
        Search::default(),
        Search { query: "(".into(), regex: true, ..Search::default() },
        Search { query: "x".into(), cursor: Some("zz".into()), ..Search::default() },
    ] {
        assert!(matches!(search(&wrong), Err(FileError::Invalid(_))));
    }
}

#[test]
fn a_glob_finds_it_or_says_why_not() {
    let files = ["app/[id]/page.ts", "app/[user-id]/[...rest].ts", "t/{{name}}/a", "gen/b.rs", "../out/c.rs"];
    let project = Project::with(&files.map(|path| (path, "")));
    project.set(".gitignore", "gen/*");
    for (pattern, answer) in [
        ("app/[id]/*.[jt]s", "app/[id]/page.ts\n"),
        ("app/[user-id]/[...rest].ts", "app/[user-id]/[...rest].ts\n"),
        ("t/{{name}}/", "t/{{name}}/a\n"),
        ("gen/*.rs", "gen/b.rs\n"),
        ("*.rs", "[Only paths that .gitignore leaves out match:]\ngen/b.rs\n"),
        ("*.py", "No matches."),
        ("apps/*", "No matches.\n[There is no folder apps. Did you mean \"app\"?]"),
        ("app/p*.TS", "No matches.\n[Letter case counts, and only `**` crosses folders. Close: app/[id]/page.ts.]"),
    ] {
        assert_eq!(project.glob(pattern, None).unwrap(), answer, "{pattern}");
    }
    has(&project.glob("*.(ts|js)", None).unwrap(), "is one glob");
    project.link("vendor", "../out");
    has(&project.glob("c.rs", None).unwrap(), "Links are not followed: vendor.");
}

#[test]
fn grep_finds_it_or_says_why_not() {
    let project = Project::with(&[
        (".gitignore", "gen/*\n*.log"),
        ("a.py", "rows[0] = load(path)\ncafe\u{301}\n"),
        ("gen/b.rs", "made"),
        ("logs/c.log", "logged"),
        ("nul.js", "split('\0')"),
    ]);
    for (pattern, directory, include, answer) in [
        ("load(path)", None, None, "These do as plain text:]\na.py:1:"),
        (r"fig\|load(\(path\))", None, None, "These do in grep's basic syntax:]\na.py:1:"),
        ("/ROWS/i", None, None, "These do without its slashes:]\na.py:1:"),
        ("café", None, None, "from their letters:]\na.py:2:"),
        ("Rows", None, None, "These do in another letter case:]\na.py:1:"),
        ("(?i)LOAD(", None, None, "a.py:1:"),
        ("(?i)LOAD(path)", None, None, "These do as plain text:]\na.py:1:"),
        (r"path\)\s+caf", None, None, "These do across line ends:]\na.py:1:rows[0] = load(path)\na.py:2:caf"),
        (r"path.\ncaf", None, None, "These do across line ends:]\na.py:1:"),
        ("(?<=lo)ad", None, None, "look-around"),
        ("split", None, None, "nul.js:1:split('␀')\n"),
        ("split", None, Some("!*.py"), "nul.js:1:"),
        ("rows", None, Some("py"), "`include` fits none of the 3 files"),
        ("made", Some("gen"), None, "gen/b.rs:1:made\n"),
        ("logged", Some("logs"), None, "`directory`:]\nlogs/c.log:1:logged\n"),
    ] {
        has(&project.grep(pattern, directory, include).unwrap(), answer);
    }
    assert!(project.grep("made", None, None).unwrap().ends_with("`directory`:]\ngen/b.rs:1\n"));
    assert_eq!(project.grep("absent", None, None).unwrap(), "No matches.");
    project.set("a.o", "\0\x01symbol");
    has(&project.grep("symbol", None, None).unwrap(), "Binary files match: a.o.");
}

#[test]
fn grep_gives_context_or_only_files() {
    let project = Project::with(&[("a", "1\nx\nx\n4\n5\n6\nx\n"), ("b", "x\n2\n"), ("c", "")]);
    let grep = |context, files_only| {
        let args = GrepArgs { pattern: "x".into(), context, files_only, ..GrepArgs::default() };
        project.workspace.grep(&args, &GO_ON).unwrap().text
    };
    assert_eq!(grep(1, false), "a-1-1\na:2:x\na:3:x\na-4-4\n--\na-6-6\na:7:x\n--\nb:1:x\nb-2-2\n");
    assert_eq!(grep(usize::MAX, true), "a:3\nb:1\n");
}
