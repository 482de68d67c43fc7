//! What the model reads of a command's output.

use candor_protocol::{
    OutputStream::{self, Stderr, Stdout},
    mask::Mask,
};

use super::*;
use crate::transcript::Transcript;

fn transcript_of(mask: &Mask, pieces: &[(OutputStream, &str)]) -> String {
    let mut transcript = Transcript::default();
    transcript.set_mask(mask);
    for (stream, text) in pieces {
        transcript.push(*stream, text.as_bytes());
    }
    transcript.finish();
    transcript.text(TaskId(7))
}

#[test]
fn the_streams_keep_their_order_and_a_progress_bar_waits() {
    let of = |pieces| transcript_of(&Mask::default(), pieces);
    assert_eq!(of(&[(Stdout, "a\n"), (Stderr, "b\n"), (Stdout, "c")]), "a\nb\nc");
    assert_eq!(of(&[(Stdout, "test x ... "), (Stderr, "panic\n"), (Stdout, "FAILED\n")]), "test x ... panic\nFAILED\n");
    assert_eq!(of(&[(Stderr, "\r1%"), (Stdout, "a\n"), (Stderr, "\r99%\n")]), "a\n99%\n");
}

#[test]
fn one_cap_covers_both_and_the_end_of_stderr_is_never_left_out() {
    let flood = "0123456789\n".repeat(2000);
    let text = transcript_of(&Mask::default(), &[(Stderr, &flood), (Stderr, "the cause\n"), (Stdout, &flood)]);
    assert!(text.len() < 18 << 10, "{} bytes", text.len());
    assert!(text.contains("task_id task_7 and offset 4096") && text.contains("the cause\n…]"), "{text}");
}

#[tokio::test]
async fn a_secret_that_colours_had_split_is_masked_once_they_are_gone() {
    let session = Session::new();
    let script = r"printf 'hunter\033[31m2222\033[0m\n' | tee log; printf 'hunx\bter2222'; false hunter2222 | cat";
    let command = Command { mask: Mask::of(["hunter2222"]), ..command(script) };
    let task = finish(session.shell.start(command).await.unwrap()).await;
    let logged = read_transcript(&session.options.log_dir, task.task_id, 0, 999).await.unwrap().text;
    assert_eq!((logged.as_str(), task.output.as_ref()), ("[masked secret]\n[masked secret]", Some(&logged)));
    assert_eq!(task.redirected[0].tail, "[masked secret]\n");
    assert_eq!(task.failed_stages[0].command, "false [masked secret]");
}

#[tokio::test]
async fn a_running_task_shows_how_its_progress_bar_stands() {
    let session = Session::new();
    let (id, _running) = session.start(r"printf 'start\n1%%\r2%%'; sleep 600").await;
    session.inspect_until(id, |view| view.output.as_deref() == Some("start\n2%")).await;
}

#[tokio::test]
async fn a_redirect_is_brief_only_if_all_went_well() {
    let session = Session::new();
    assert!(describe(&session.run("seq 5000 > log").await).ends_with("which ends:\n4999\n5000"));
    assert!(describe(&session.run(r"printf 'a\nb\n\nc\n \n' > log").await).ends_with("which ends:\nb\nc"));
    for failing in ["seq 5000 > log; false", "(seq 5000; false) | cat > log; true"] {
        assert!(describe(&session.run(failing).await).contains("\n4500\n"), "{failing}");
    }
}
