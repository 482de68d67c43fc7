use super::*;

on_both!(
    an_append_commits_its_records_with_their_index,
    the_first_release_finds_only_options_that_it_knows,
    each_append_of_a_batch_is_fenced_alone,
    a_repeat_is_committed_and_charged_once,
    any_text_comes_back_as_it_was,
    pages_are_bounded_in_rows_and_bytes,
    impossible_batches_are_refused,
    random_batches_match_a_model,
);

async fn an_append_commits_its_records_with_their_index(f: Fixture) {
    let key = f.session("s").await;
    let status = Status { turn_in_progress: true, pending_approval: true, ..Status::default() };
    let (options, failures) = (Some(r#"{"title":"t"}"#.to_owned()), vec![("trace".into(), 2)]);
    f.commit(Append { status, options: options.clone(), failures, ..append(key, 0, &["a", "b"]) }).await;

    let row = f.row(key).await;
    assert_eq!((row.head, row.owner, row.status, row.last_activity), (2, Some(f.node), status, Timestamp(1000)));
    assert_eq!(f.scope.failure("trace").await.unwrap(), Some((row, 2)));
    assert_eq!(f.scope.running_sessions().await.unwrap().len(), 1);

    f.commit(Append { hold: false, ..append(key, 2, &["c"]) }).await;
    let row = f.row(key).await;
    assert_eq!((row.head, row.owner, row.status, Some(row.options)), (3, None, Status::default(), options));
    assert_eq!(f.scope.running_sessions().await.unwrap().len(), 0);
    assert_eq!(f.store.read(key, 1, 2).await.unwrap(), [(2, "b".into())]);
    assert_eq!(f.store.read(key, u64::MAX, u64::MAX).await.unwrap(), []);
}

async fn the_first_release_finds_only_options_that_it_knows(f: Fixture) {
    let (known, newer) = (r#"{"title":"t"}"#, r#"{"title":"t","on_restart":"continue"}"#);
    let key =
        created(f.scope.create_session(NewSession { options: newer.into(), ..new_session("s") }).await.unwrap()).key;
    let stored = async || {
        (f.store.db.one::<String>("SELECT options FROM sessions", &[]).await.unwrap(), f.row(key).await.options)
    };
    assert_eq!(stored().await, (known.into(), newer.into()));
    for (after, options) in (0..).zip([known, newer]) {
        f.commit(Append { options: Some(options.into()), ..append(key, after, &["a"]) }).await;
        assert_eq!(stored().await, (known.into(), options.into()));
    }
}

async fn each_append_of_a_batch_is_fenced_alone(f: Fixture) {
    let (behind, ahead, free) = (f.session("behind").await, f.session("ahead").await, f.session("free").await);
    let foreign = NewSession { owner: Some(NodeId(7)), ..new_session("foreign") };
    let foreign = created(f.scope.create_session(foreign).await.unwrap()).key;
    f.commit(append(behind, 0, &["first"])).await;

    let batch = [(behind, 0), (ahead, 1), (foreign, 0), (SessionKey(99), 0), (free, 0)].map(|(key, after)| Append {
        charges: vec![charge(1)],
        options: Some("changed".into()),
        ..append(key, after, &["second"])
    });
    let results = f.store.append(f.node, &batch).await.unwrap();
    assert_eq!(results[..4], [Appended::Fenced; 4]);
    assert_eq!(results[4], Appended::Committed);
    assert_eq!((f.count("records").await, f.count("ledger").await), (2, 1));
    assert_eq!(f.count("sessions WHERE options = 'changed'").await, 1);
    assert_eq!(f.row(ahead).await.owner, None);
}

async fn a_repeat_is_committed_and_charged_once(f: Fixture) {
    let key = f.session("s").await;
    let pages: Vec<_> = (0..2500).collect();
    let held = Append { charges: vec![charge(1), charge(1)], ..append(key, 0, &pages) };
    let bare = Append { charges: vec![charge(2)], ..append(key, 2500, &[""; 0]) };
    let released = Append { hold: false, charges: vec![charge(3)], ..append(key, 2500, &["end"]) };
    for each in [&held, &held, &bare, &bare, &released, &released] {
        f.commit(each.clone()).await;
    }
    assert_eq!(f.journal(key).await.len(), 2501);
    assert_eq!(f.scope.tokens_since(Timestamp(0)).await.unwrap(), 44);

    let mut different = Append { hold: false, ..held };
    different.records[2400] = "other".into();
    assert_eq!(f.send(different).await, Appended::Fenced);
}

async fn any_text_comes_back_as_it_was(f: Fixture) {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut bodies: Vec<String> =
        ["", "'); DROP TABLE records; --", "$1 ? {rows}", "\\u0000", "007"].map(Into::into).into();
    bodies.extend((0..300).map(|_| (0..6).map(|_| rng.choice(['\0', '\u{1}', '0', '1', '🦀']).unwrap()).collect()));
    let key = f.session("nul\0id").await;
    f.commit(append(key, 0, &bodies)).await;
    assert_eq!(f.journal(key).await, bodies);
    assert_eq!(f.scope.session("nul\0id").await.unwrap().unwrap().id, "nul\0id");
    assert_eq!(f.scope.session("nul").await.unwrap(), None);
}

async fn pages_are_bounded_in_rows_and_bytes(f: Fixture) {
    let (many, large) = (f.session("many").await, f.session("large").await);
    f.commit(append(many, 0, &["x"; 1500])).await;
    f.commit(append(large, 0, &[3_000_000, 600_000, 600_000, 1].map(|size| "x".repeat(size)))).await;
    for (key, after, length) in [(many, 0, 1000), (many, 1000, 500), (large, 0, 1), (large, 1, 2), (large, 3, 1)] {
        assert_eq!(f.store.read(key, after, u64::MAX).await.unwrap().len(), length);
    }
}

async fn impossible_batches_are_refused(f: Fixture) {
    let key = f.session("s").await;
    for batch in [vec![append(key, 0, &["a"]), append(key, 1, &["b"])], vec![append(key, u64::MAX, &["a"])]] {
        assert!(!f.store.append(f.node, &batch).await.unwrap_err().is_transient());
    }
    assert_eq!(f.store.append(f.node, &[]).await.unwrap(), []);
    assert_eq!(f.row(key).await.head, 0);
}

async fn random_batches_match_a_model(f: Fixture) {
    let mut rng = fastrand::Rng::with_seed(2);
    let mut model = Vec::new();
    for id in 0..300 {
        model.push((f.session(&id.to_string()).await, Vec::<String>::new(), None));
    }
    for size in [1, 2, 4, 5, 17, 64, 65, 256, 257, 300, 3] {
        rng.shuffle(&mut model);
        let (mut batch, mut expected) = (Vec::new(), Vec::new());
        for (key, journal, owner) in &mut model[..size] {
            let records: Vec<_> = (0..rng.usize(..4)).map(|_| rng.u64(..).to_string()).collect();
            let (stale, hold) = (rng.u8(..5) == 0, rng.bool());
            batch.push(Append { hold, ..append(*key, journal.len() as u64 + u64::from(stale), &records) });
            expected.push(if stale { Appended::Fenced } else { Appended::Committed });
            if !stale {
                journal.extend(records);
                *owner = hold.then_some(f.node);
            }
        }
        assert_eq!(f.store.append(f.node, &batch).await.unwrap(), expected);
    }
    for (key, journal, owner) in model {
        let row = f.row(key).await;
        assert_eq!((row.head, row.owner), (journal.len() as u64, owner));
        assert_eq!(f.journal(key).await, journal);
    }
}

#[tokio::test]
async fn a_short_record_costs_at_most_25_bytes_beyond_its_body_on_sqlite() {
    const ROUNDS: u64 = 600;
    let f = Fixture::sqlite().await;
    let mut keys = Vec::new();
    for id in 0..50 {
        keys.push(f.session(&id.to_string()).await);
    }
    let size = || f.store.db.one::<u64>("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size", &[]);
    let (before, body) = (size().await.unwrap(), "x".repeat(50));
    for round in 0..ROUNDS {
        let batch: Vec<_> = keys.iter().map(|&key| append(key, round, &[&body])).collect();
        f.store.append(f.node, &batch).await.unwrap();
    }
    assert_eq!(f.count("records").await, ROUNDS * 50);
    let overhead = (size().await.unwrap() - before) / (ROUNDS * 50) - body.len() as u64;
    assert!(overhead <= 25, "{overhead} bytes");
}
