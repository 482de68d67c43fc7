//! Keeps imports running one way: between this crate's modules, and between the crates that the architecture sets apart.

use std::{
    fs,
    path::{Path, PathBuf},
};

/// A module may name only those in later rows. Every module that is not listed is below them all.
const LAYERS: [&[&str]; 7] = [
    &["manager", "probe", "backup"],
    &["pipeline"],
    &["tools", "context"],
    &["run"],
    &["live"],
    &["services"],
    &["journal"],
];
/// What `lib.rs` re-exports, and so can be named without its module.
const EXPORTS: [(&str, &str); 3] = [("SessionManager", "manager"), ("SessionHandle", "manager"), ("Watch", "journal")];

#[test]
fn no_module_imports_one_above_or_beside_it() {
    let (source, mut wrong) = (crates().join("agent/src"), Vec::new());
    let rank = |module: &str| LAYERS.iter().position(|layer| layer.contains(&module)).unwrap_or(LAYERS.len());
    for (file, code) in code_below(&source) {
        let own = file.strip_prefix(&source).unwrap().iter().next().unwrap().to_str().unwrap().trim_end_matches(".rs");
        let paths = LAYERS.concat().into_iter().map(|module| (format!("{module}::"), module));
        for (name, module) in paths.chain(EXPORTS.map(|(name, module)| (name.to_owned(), module))) {
            if own != "lib" && module != own && rank(module) <= rank(own) && names(&code, &name) {
                wrong.push(format!("{} names {name}", file.display()));
            }
        }
    }
    assert_eq!(wrong, [""; 0]);
}

#[test]
fn the_session_crate_has_no_runtime_no_io_and_no_clock() {
    assert_eq!(dependencies("session"), ["candor-protocol", "serde", "serde_json", "uuid"]);
    for (file, code) in code_below(&crates().join("session/src")) {
        for name in ["now()", "Instant", "SystemTime", "fs::", "io::", "net::", "thread::", "env::"] {
            assert!(!names(&code, name), "{} names {name}", file.display());
        }
    }
}

#[test]
fn the_server_reaches_the_store_only_through_this_crate() {
    assert!(!dependencies("server").contains(&"candor-store".to_owned()));
    for (file, code) in code_below(&crates().join("server/src")) {
        assert!(!code.contains(".store()"), "{} uses the store", file.display());
    }
}

fn crates() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..")
}

fn dependencies(name: &str) -> Vec<String> {
    let manifest = fs::read_to_string(crates().join(name).join("Cargo.toml")).unwrap();
    let lines =
        manifest.lines().skip_while(|line| *line != "[dependencies]").skip(1).take_while(|line| !line.is_empty());
    lines.map(|line| line.split(['.', ' ']).next().unwrap().to_owned()).collect()
}

/// Each Rust file with its code, but for comments and folders of tests.
fn code_below(folder: &Path) -> Vec<(PathBuf, String)> {
    let mut found = Vec::new();
    for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        if path.is_dir() && !path.ends_with("tests") {
            found.extend(code_below(&path));
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            let text = fs::read_to_string(&path).unwrap();
            found.push((
                path,
                text.lines().filter(|line| !line.trim_start().starts_with("//")).collect::<Vec<_>>().join("\n"),
            ));
        }
    }
    found
}

/// Whether `name` stands at the start of a word.
fn names(code: &str, name: &str) -> bool {
    code.match_indices(name).any(|(at, _)| !code[..at].ends_with(|last: char| last.is_alphanumeric() || last == '_'))
}
