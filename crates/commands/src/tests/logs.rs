//! Output: live, in the task, and on disk.

use candor_protocol::OutputStream::{Stderr, Stdout};

use super::*;
use crate::{
    log::Log,
    text::{Decoder, Excerpt},
    wire::MAX_CHUNK_BYTES,
};

#[tokio::test]
async fn a_gigabyte_costs_little_memory_and_disk_and_keeps_its_end() {
    let root = TempDir::new().unwrap();
    let script = r"echo START; yes é | head -c 1000000000; printf '\0\377THE END'";
    let (task, growth_kib) = roles::answer(&mut roles::server(root.path(), script)).await;
    assert!(task.succeeded() && task.stdout.starts_with("START\né\n") && task.stdout.ends_with("THE END"));
    assert!(task.stdout.len() < 17_000 && growth_kib < 20_000, "{growth_kib} KiB");

    let logs = root.path().join("logs");
    assert_eq!(fs::metadata(logs.join("task_1.stdout")).unwrap().len(), CommandSettings::default().max_log_bytes);
    assert_eq!(recover(&logs, TaskId(1)).await.stdout, task.stdout);
    let end = read_log(&logs, TaskId(1), Stdout, 1_000_000_008, 100).await.unwrap();
    assert_eq!((end.text.as_str(), end.next_offset, end.total_bytes), ("THE END", 1_000_000_015, 1_000_000_015));
}

#[tokio::test]
async fn live_output_is_capped_and_never_splits_a_character() {
    let session = Session::new();
    let (_, running) = session.start(r"printf '\303'; sleep 0.1; printf '\251'; yes € | head -n 500000").await;
    let live = follow(running).await.0.concat();
    assert!(live.starts_with("é€\n") && live.ends_with("log goes on.]\n") && !live.contains('\u{FFFD}'));
    assert!(live.len() < 270_000);
}

#[tokio::test]
async fn nothing_is_lost_to_a_slow_server_or_a_daemon_on_the_pipe() {
    let session = Session::new();
    let (id, running) = session.start("sleep 600 & seq 60000; echo > done").await;
    std::thread::sleep(Duration::from_millis(500));
    assert!(finish(running).await.stdout.ends_with("\n60000\n"));
    let log = read_log(&session.options.log_dir, id, Stdout, 0, usize::MAX).await.unwrap();
    assert!(log.text.lines().map(|line| line.parse::<u32>().unwrap()).eq(1..=60000));
    assert_eq!(read_log(&session.options.log_dir, id, Stderr, 5, 10).await.unwrap().total_bytes, 0);
}

#[tokio::test]
async fn a_task_cannot_find_its_own_log() {
    let task = Session::new().run("echo needle; sleep 0.1; grep -r needle .").await;
    assert_eq!((task.exit_code, task.stdout.as_str()), (Some(1), "needle\n"));
}

#[tokio::test]
async fn a_log_that_cannot_be_written_costs_only_the_log() {
    let session = Session::new();
    let command = command("echo still here");
    fs::create_dir_all(&session.options.log_dir).unwrap();
    let log = session.options.log_dir.join(format!("{}.stdout", command.task_id));
    std::os::unix::fs::symlink("/dev/full", log).unwrap();
    assert_eq!(session.run_command(command).await.stdout, "still here\n");
}

#[tokio::test]
async fn any_split_of_any_text_reads_back_at_its_offsets() {
    const CAP: u64 = 256 << 10;
    for (seed, characters) in [0, 1, 2_000, 7_000, 30_000, 80_000, 100_000, 400_000].into_iter().enumerate() {
        let mut random = fastrand::Rng::with_seed(seed as u64);
        let text: String = (0..characters).map(|_| random.choice(['a', 'é', '€', '😀']).unwrap()).collect();
        let logs = TempDir::new().unwrap();
        let mut log = Log::new(logs.path(), TaskId(1), Stdout, CAP);
        let (mut excerpt, mut decoder, mut decoded) = (Excerpt::default(), Decoder::default(), String::new());
        let mut rest = text.as_bytes();
        while !rest.is_empty() {
            let most = random.choice([3, MAX_CHUNK_BYTES]).unwrap();
            let piece = rest.split_off(..random.usize(1..=most).min(rest.len())).unwrap();
            log.append(piece).unwrap();
            excerpt.push(piece);
            decoded += &decoder.push(piece);
        }
        assert_eq!(decoded, text);
        assert!(!excerpt.text(text::left_out).contains('\u{FFFD}'));
        assert_eq!(recover(logs.path(), TaskId(1)).await.stdout, excerpt.text(text::left_out));

        let (mut offset, mut kept) = (0, 0);
        while offset < text.len() as u64 {
            let slice = read_log(logs.path(), TaskId(1), Stdout, offset, random.usize(..50_000)).await.unwrap();
            assert!(slice.offset >= offset && slice.next_offset > offset);
            assert_eq!(slice.text.as_bytes(), &text.as_bytes()[slice.offset as usize..slice.next_offset as usize]);
            (offset, kept) = (slice.next_offset, kept + slice.text.len());
        }
        assert!(kept >= text.len().min(190 << 10) && kept as u64 <= CAP);
    }
}
