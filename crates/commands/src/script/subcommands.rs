//! Which of a command's words name its subcommand, for an approval with the scope `subcommand`.

use super::syntax::{base_name, lists};

/// Everyday programs whose arguments are only options and things to work on.
const WITHOUT_SUBCOMMANDS: &str = "cat cd cp cut date df diff du echo false file find grep head jq ls mkdir mv printf \
    pwd pytest rg rm sleep sort stat tail tee test touch tr tree true uniq wc which";
/// Programs whose subcommands all have two words, as in `gh pr view`.
const WITH_TWO_WORDS: &str = "aws az gcloud gh glab ip";
/// Words after which the next one says what is done, as in `npm run test`, `git stash list` and `python -m pytest`.
const GROUPS: &str = "-m bisect cache compose config container dlx exec image mod network pip reflog remote run \
    run-script stash state submodule system tool volume workspace worktree x";

/// The program and its subcommand. An argument is `None` where its value is not known, and so is the answer if it counts.
pub fn subcommand(program: &str, arguments: &[Option<String>]) -> Option<Vec<String>> {
    let (name, mut words) = (base_name(program), vec![program.to_owned()]);
    if lists(WITHOUT_SUBCOMMANDS, name) {
        return Some(words);
    }
    // An option may take the next word as its value, as in `git -C x status`. After one, every word counts.
    let mut follows_option = false;
    for argument in arguments {
        let word = argument.as_deref()?;
        let is_group = lists(GROUPS, word) || (words.len() == 1 && lists(WITH_TWO_WORDS, name));
        follows_option |= word.starts_with(['-', '+']) && (word != "-m" || !name.starts_with("py"));
        words.push(word.to_owned());
        if !is_group && !follows_option {
            break;
        }
    }
    Some(words)
}
