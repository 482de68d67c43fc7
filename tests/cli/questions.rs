//! `--ask-user`, with and without a terminal.

use super::*;
use crate::questions::ask;

#[test]
fn a_person_answers_by_number_or_in_words_or_declines() {
    let rig = without_server(script![ask(), ask(), ask()]);
    let terminal = Running::on_terminal(&rig, "NO_COLOR=1 exec $CANDOR run --ask-user Go.");
    for (times, keys) in (1..).zip(["\n", "2\n", "a quince\n", "\x04"]) {
        terminal.until_nth(times, "Your answer").type_in(keys);
    }
    assert_contains(terminal.end().exits(0).stdout, "2. fig");
    for (request, told) in (1..).zip(["answered: fig", "answered: a quince", "declined"]) {
        assert_contains(rig.model.request(request).news(), told);
    }
}

#[test]
fn with_no_terminal_a_question_is_declined_at_once() {
    let rig = without_server(script![ask()]);
    run(&rig, &["--ask-user", "Go."]).exits(0).says("Which fruit?");
    assert_contains(rig.model.last().news(), "Nobody is there");
}
