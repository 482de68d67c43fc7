use futures_util::{FutureExt, StreamExt};

use super::*;

on_both!(
    a_dead_nodes_sessions_are_adopted_and_it_is_fenced,
    only_the_owner_can_release,
    a_request_is_taken_once_and_in_order,
    the_volume_must_be_writable,
);

async fn a_dead_nodes_sessions_are_adopted_and_it_is_fenced(mut f: Fixture) {
    let (running, closed, free) = (f.session("running").await, f.session("closed").await, f.session("free").await);
    f.commit(append(running, 0, &["a"])).await;
    f.commit(closing(closed, 0)).await;
    assert!(f.store.renew(f.node, LEASE).await.unwrap());
    assert_eq!(f.store.adopt_orphans(f.node, 10).await.unwrap(), []);

    let dead = f.replace_node().await;
    assert!(!f.store.renew(dead, LEASE).await.unwrap());
    let late = [append(running, 1, &["late"]), append(free, 0, &["late"])];
    assert_eq!(f.store.append(dead, &late).await.unwrap(), [Appended::Fenced; 2]);
    assert_eq!(f.send(append(running, 1, &["not adopted yet"])).await, Appended::Fenced);
    assert_eq!(f.store.adopt_orphans(NodeId(7), 10).await.unwrap(), []);

    let mut adopted = f.store.adopt_orphans(f.node, 1).await.unwrap();
    assert_eq!(adopted.len(), 1);
    adopted.extend(f.store.adopt_orphans(f.node, 10).await.unwrap());
    adopted.sort_by_key(|row| row.key);
    assert_eq!(adopted, [f.row(running).await, f.row(closed).await]);
    assert_eq!(f.store.owned_by(f.node, 10).await.unwrap().len(), 2);
    f.commit(append(running, 1, &["interrupted"])).await;

    f.store.leave(f.node).await.unwrap();
    assert!(!f.store.renew(f.node, LEASE).await.unwrap());
}

async fn only_the_owner_can_release(f: Fixture) {
    let key = f.session("s").await;
    f.commit(append(key, 0, &["a"])).await;
    for (node, owner) in [(NodeId(7), Some(f.node)), (f.node, None)] {
        f.store.release(node, key).await.unwrap();
        assert_eq!(f.row(key).await.owner, owner);
    }
}

async fn a_request_is_taken_once_and_in_order(f: Fixture) {
    let (store, key) = (&f.store, f.session("s").await);
    let mut sent = Vec::new();
    for body in (0..70).map(|n| n.to_string()) {
        sent.push((store.send(f.node, key, &body).await.unwrap(), key, body));
    }
    store.send(NodeId(7), key, "for another").await.unwrap();
    assert!(store.withdraw(sent.remove(3).0).await.unwrap());
    assert_eq!([store.take(f.node).await.unwrap(), store.take(f.node).await.unwrap()].concat(), sent);
    assert_eq!(store.take(f.node).await.unwrap(), []);

    let (first, second) = (sent[0].0, sent[1].0);
    assert_eq!(store.collect(first).await.unwrap(), None);
    store.answer(first, "done").await.unwrap();
    assert_eq!(store.collect(first).await.unwrap().unwrap(), "done");
    assert_eq!(store.collect(first).await.unwrap(), None);
    assert!(!store.withdraw(second).await.unwrap());

    f.sql("UPDATE requests SET sent_at = 0 WHERE taken").await;
    store.prune(None).await.unwrap();
    assert_eq!(f.count("requests").await, 1);
}

async fn the_volume_must_be_writable(f: Fixture) {
    f.store.check_volume().await.unwrap();
    std::fs::remove_dir_all(f.dir.path()).unwrap();
    assert!(matches!(f.store.check_volume().await, Err(VolumeError::NotWritable(_))));
}

#[tokio::test]
async fn a_second_server_on_one_sqlite_folder_is_refused_until_the_first_is_gone() {
    let mut f = Fixture::sqlite().await;
    let second = f.reopen().await;
    let refusal = second.join(LEASE).await.unwrap_err().to_string();
    assert!(refusal.contains("another Candor server") && refusal.contains("data_dir"), "{refusal}");
    assert_eq!(Box::pin(second.signals()).next().now_or_never(), None);
    f.membership = None;
    second.join(LEASE).await.unwrap();
}

#[tokio::test]
async fn of_two_nodes_that_write_the_same_record_only_one_goes_on() {
    let (f, mut winners) = (Fixture::postgres().await, 0);
    let other = f.reopen().await;
    let rival = other.join(LEASE).await.unwrap().id();
    for id in 0..20 {
        let batch = [append(f.session(&id.to_string()).await, 0, &["the same"])];
        let (ours, theirs) = tokio::join!(f.store.append(f.node, &batch), other.append(rival, &batch));
        winners += [ours, theirs].into_iter().filter(|result| result == &Ok(vec![Appended::Committed])).count();
        assert_eq!(winners, id + 1);
    }
    assert_eq!(other.adopt_orphans(rival, 100).await.unwrap(), [], "a living node keeps its sessions");
}

#[tokio::test]
async fn a_node_frozen_inside_a_transaction_is_taken_over() {
    let f = Fixture::postgres().await;
    let frozen = f.reopen().await;
    let node = frozen.join(Duration::from_secs(2)).await.unwrap().id();
    let key = created(f.scope.create_session(NewSession { owner: Some(node), ..new_session("s") }).await.unwrap()).key;
    let mut stuck = frozen.db.begin().await.unwrap();
    stuck.execute("UPDATE heads SET head = 1", &[]).await.unwrap();

    eventually(async {
        while f.store.adopt_orphans(f.node, 10).await.unwrap().is_empty() {
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    })
    .await;
    f.commit(append(key, 0, &["interrupted"])).await;
    assert!(stuck.commit().await.unwrap_err().is_transient());
    assert!(!frozen.renew(node, LEASE).await.unwrap());
}

#[tokio::test]
async fn a_node_on_another_volume_fails_its_own_check_only() {
    let (f, elsewhere) = (Fixture::postgres().await, TempDir::new().unwrap());
    let (peer, stray) = (f.reopen().await, Store::open(elsewhere.path(), f.url.as_deref()).await.unwrap());
    stray.join(LEASE).await.unwrap();
    assert!(matches!(stray.check_volume().await, Err(VolumeError::NotShared)));
    f.store.check_volume().await.unwrap();
    peer.check_volume().await.unwrap();
    f.store.leave(f.node).await.unwrap();
    stray.check_volume().await.unwrap();
}

#[tokio::test]
async fn every_change_signals_the_other_nodes() {
    let f = Fixture::postgres().await;
    let mut signals = Box::pin(f.reopen().await.signals());
    let mut next = async || eventually(signals.next()).await.unwrap();
    assert_eq!(next().await, Signal::Missed);

    // More of the longest keys than one NOTIFY can hold.
    f.sql(
        "INSERT INTO heads (session, head, last_activity) SELECT 2147483647 - n, 0, 0 FROM generate_series(0, 1499) n",
    )
    .await;
    let keys: Vec<_> = (0..1500).map(|n| SessionKey(SessionKey::MAX.0 - n)).collect();
    f.store.append(f.node, &keys.iter().map(|&key| append(key, 0, &["a"])).collect::<Vec<_>>()).await.unwrap();
    let mut heard = Vec::new();
    for _ in &keys {
        heard.push(next().await);
    }
    assert!(keys.iter().all(|&session| heard.contains(&Signal::Appended { by: f.node, session })));
    assert_eq!(f.journal(SessionKey::MAX).await, ["a"]);

    let key = f.session("s").await;
    let id = f.store.send(f.node, key, &"x".repeat(20_000)).await.unwrap();
    f.store.answer(id, "done").await.unwrap();
    f.store.erase(key).await.unwrap();
    for expected in [Signal::Request(f.node), Signal::Answer(id), Signal::Erased(key)] {
        assert_eq!(next().await, expected);
    }
}
