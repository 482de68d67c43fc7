//! What rules say of scripts and paths, and what an approval's scopes cover.

use candor_commands::{shape, spellings, understand};
use candor_files::Reached;
use candor_protocol::ToolRule;
use serde_json::{Value, json};

use crate::rules::{Facts, Ruling, Script, check, hidden, judge};

fn rules(rules: Value) -> Vec<ToolRule> {
    serde_json::from_value(rules).unwrap()
}

fn on_commands(all: &[(&str, &str)]) -> Vec<ToolRule> {
    rules(
        all.iter().map(|(action, command)| json!({"tool": "bash_run", "command": command, "action": action})).collect(),
    )
}

fn of_script(rules: &[ToolRule], script: &str) -> Ruling {
    judge(rules, "bash_run", &Facts::Script(Script { spellings: spellings(script), understood: understand(script) }))
}

fn paths(all: &[&str]) -> Facts {
    Facts::Paths(all.iter().map(|&path| Reached { real: path.into(), named: path.into() }).collect())
}

#[test]
fn a_denied_command_is_found_however_it_is_written() {
    let rules = on_commands(&[("allow", "*"), ("deny", "git push *")]);
    let (unparsed, endless) = ("a|".repeat(300) + "git push", format!("env {}", "word ".repeat(20_000)));
    for script in [
        "git push",
        "git  push\torigin",
        "ls && (cd a; git push -f) | cat",
        "/usr/bin/git 'pu'\"sh\"",
        "g\\it pu\\\nsh",
        "A=1 git -C . --no-pager push",
        "git 2>/dev/null push",
        "timeout 5 env -i git push",
        "sudo -u me git push",
        "time git push",
        "echo $(git push)",
        "echo \"`git push`\"",
        "for r in a b; do git push $r; done",
        "f() { git push; }; f",
        "bash -lc 'cd a && git push'",
        "sh -c \"sh -c 'git push'\"",
        "echo 'git push' | sh",
        "bash <<EOF\ngit push\nEOF",
        "eval git push",
        "echo a | xargs git push",
        "find . -exec git push ';'",
        "git push; echo 'open",
        &unparsed,
        &endless,
    ] {
        assert!(matches!(of_script(&rules, script), Ruling::Deny(_)), "{script}");
    }
    for script in ["git pushy", "git commit -m 'git push'", "echo git push", "git log --grep push"] {
        assert_eq!(of_script(&rules, script), Ruling::Allow, "{script}");
    }
}

#[test]
fn a_rule_allows_only_what_the_words_show() {
    let rules =
        on_commands(&[("allow", "{git,ls,find,cd,./build} *"), ("allow", "timeout 9 ls"), ("ask", "git reset *")]);
    for script in ["ls", "ls -l 2>&1 >/dev/null", "cd a && git status", "timeout 9 ls", "./build"] {
        assert_eq!(of_script(&rules, script), Ruling::Allow, "{script}");
    }
    for script in [
        "ls; rm a",
        "lsblk",
        "ls > a",
        "ls > '&1'",
        "PATH=. ls",
        "ls $(ls)",
        "'ls a/b'",
        "git $what",
        "git -c alias.x='!rm a' x",
        "find . -delete",
        "timeout 9 rm a",
        "cd a && ./build",
    ] {
        assert_eq!(of_script(&rules, script), Ruling::None, "{script}");
    }
    assert_eq!(of_script(&rules, "ls && git reset --hard"), Ruling::Ask);
    let all = self::rules(json!([{"tool": "*", "action": "allow"}]));
    assert_eq!((of_script(&all, "ls *.rs > a"), of_script(&all, "eval ls")), (Ruling::Allow, Ruling::None));
}

/// Scripts are put together from commands whose standing is known, so the answer does not come from the parser.
#[test]
fn no_script_is_allowed_by_a_rule_when_one_of_its_commands_is_not() {
    const ALLOWED: [&str; 4] = ["ls", "ls -l 'a; b'", "git status", "echo \"rm a\""];
    const UNLISTED: [&str; 3] = ["rm a", "git reset", "lsblk"];
    const DENIED: [&str; 2] = ["git push", "ls secret"];
    const JOINS: [&str; 7] = ["; ", " && ", " || ", " | ", " & ", "\n", " |& "];
    const NESTS: [(&str, &str); 7] = [
        ("( ", " )"),
        ("{ ", "; }"),
        ("echo $( ", " )"),
        ("ls <( ", " )"),
        ("if ls; then ", "; fi"),
        ("while ls; do ", "; done"),
        ("A=$( ", " ) ls"),
    ];
    fn script(random: &mut fastrand::Rng, depth: u32, used: &mut Vec<&'static str>) -> String {
        match random.u32(..if depth == 0 { 1 } else { 5 }) {
            0 => {
                let pool: &[&str] = [&ALLOWED[..], &UNLISTED, &DENIED][random.usize(..8).saturating_sub(5)];
                used.push(pool[random.usize(..pool.len())]);
                used[used.len() - 1].to_owned()
            }
            1 => {
                let (open, close) = random.choice(NESTS).unwrap();
                format!("{open}{}{close}", script(random, depth - 1, used))
            }
            _ => {
                let join = random.choice(JOINS).unwrap();
                script(random, depth - 1, used) + join + &script(random, depth - 1, used)
            }
        }
    }
    let mut rules = on_commands(&[("allow", "{ls,echo,git status} *"), ("deny", "{git push,ls secret}")]);
    let (mut random, mut counts) = (fastrand::Rng::with_seed(16), [0; 3]);
    for _ in 0..600 {
        random.shuffle(&mut rules);
        let mut used = Vec::new();
        let script = script(&mut random, 3, &mut used);
        let ruling = of_script(&rules, &script);
        assert_eq!(matches!(ruling, Ruling::Deny(_)), used.iter().any(|it| DENIED.contains(it)), "{script}");
        assert!(ruling != Ruling::Allow || used.iter().all(|it| ALLOWED.contains(it)), "{script}");
        counts[usize::from(ruling == Ruling::Allow) + 2 * usize::from(ruling == Ruling::None)] += 1;
    }
    assert!(counts.iter().all(|&count| count > 50), "{counts:?}");
}

#[test]
fn paths_are_matched_as_in_gitignore() {
    for (glob, covered, other) in [
        (".env", "a/b/.env", "a/.envrc"),
        ("./.env", ".env", "a/.env"),
        ("secrets/", "a/secrets/b/c", "secrets.txt"),
        ("src/**", "src", "a/src/b"),
        ("src/*.rs", "src/a.rs", "src/a/b.rs"),
        ("app/[id]", "app/[id]/page.tsx", "app/x/page.tsx"),
        (".*", ".git/config", ""),
    ] {
        let rules = rules(json!([{"tool": "file_write", "path": glob, "action": "allow"}]));
        let judge = |all: &[&str]| judge(&rules, "file_write", &paths(all));
        assert_eq!(judge(&[covered]), Ruling::Allow, "{glob}");
        assert_eq!([judge(&[other]), judge(&[covered, other]), judge(&[])], [const { Ruling::None }; 3], "{glob}");
    }
}

#[test]
fn a_search_leaves_out_what_would_need_an_approval_of_its_own() {
    let rules = rules(json!([{"tool": "file_read", "path": "keys", "action": "ask"}]));
    for (start, ruling, hides) in [("", Ruling::None, vec!["keys"]), ("keys", Ruling::Ask, vec![])] {
        assert_eq!(judge(&rules, "grep_search", &paths(&[start])), ruling);
        assert_eq!(hidden(&rules, "grep_search", &paths(&[start])), hides);
    }
}

#[test]
fn a_rule_is_tidied_or_refused_by_field() {
    let known = ["bash_run", "file_read", "todo_read"].map(String::from);
    let mut untidy = rules(json!([{"tool": " Bash_Run", "command": " git   push * ", "action": "DENY"}]));
    check(&mut untidy, &known).unwrap();
    assert_eq!(untidy, on_commands(&[("deny", "git push *")]));
    for (field, mut rule) in [
        ("tool", json!({"tool": "bash"})),
        ("command", json!({"tool": "file_read", "command": "ls"})),
        ("command", json!({"tool": "*", "command": "ls", "path": "a"})),
        ("command", json!({"tool": "*", "command": "ls [a"})),
        ("command", json!({"tool": "*", "command": " "})),
        ("command", json!({"tool": "*", "command": "{".repeat(200)})),
        ("path", json!({"tool": "bash_run", "path": "a"})),
        ("path", json!({"tool": "*", "path": "/etc/passwd"})),
        ("path", json!({"tool": "*", "path": "~/.ssh"})),
        ("path", json!({"tool": "*", "path": "a/../b"})),
    ] {
        rule["action"] = json!("deny");
        let refusal = check(&mut rules(json!([rule])), &known).unwrap_err();
        assert!(refusal.detail.starts_with(&format!("rules[0].{field}:")), "{rule}: {}", refusal.detail);
    }
}

#[test]
fn the_scope_subcommand_covers_no_other_subcommand() {
    for (approved, covered, other) in [
        ("git status", "git status -s src", "git reset --hard"),
        ("git status | head -3", "git status | head a.txt", "git status; git clean -fd"),
        ("git -C a status", "git -C a status", "git -C a reset"),
        ("git stash list", "git stash list -p", "git stash drop"),
        ("git stash", "git stash", "git stash clear"),
        ("npm run test", "npm run test -- a", "npm run deploy"),
        ("gh pr view 1", "gh pr view 2", "gh pr merge 1"),
        ("python3 -m pytest", "python3 -m pytest -x", "python3 -m pip install a"),
        ("cargo test", "cargo test $NAME", "cargo $WHAT"),
    ] {
        let covers = |later| shape(approved).unwrap().covers_by_subcommand(&shape(later).unwrap());
        assert_eq!((covers(covered), covers(other)), (true, false), "{approved}");
    }
}
