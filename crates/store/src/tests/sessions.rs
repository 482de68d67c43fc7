use futures_util::future::join_all;

use super::*;

on_both!(
    listings_are_paged_newest_first,
    other_tenants_and_closed_sessions_do_not_exist,
    a_repeated_creation_gives_the_first_session,
    racing_creations_respect_the_key_and_the_limit,
    a_fork_begins_with_a_copy,
    idle_sessions_are_found_page_by_page,
);

async fn listings_are_paged_newest_first(f: Fixture) {
    let mut rows = Vec::new();
    for id in ["a", "b", "c"] {
        rows.insert(0, created(f.scope.create_session(NewSession { managed: true, ..new_session(id) }).await.unwrap()));
    }
    assert_eq!(f.scope.sessions(None, 2).await.unwrap(), rows[..2]);
    assert_eq!(f.scope.sessions(Some(rows[1].key), usize::MAX).await.unwrap(), rows[2..]);
    assert_eq!(f.store.session_count().await.unwrap(), 3);
    assert!(!f.scope.create_session(new_session(&"x".repeat(5000))).await.unwrap_err().is_transient());
}

async fn other_tenants_and_closed_sessions_do_not_exist(f: Fixture) {
    async fn sees_nothing(scope: &Scope, key: SessionKey) {
        assert_eq!(scope.session("s").await.unwrap(), None);
        assert_eq!(scope.sessions(None, 10).await.unwrap(), []);
        assert_eq!(scope.failure("trace").await.unwrap(), None);
        assert_eq!(scope.running_sessions().await.unwrap().len(), 0);
        assert_eq!(scope.create_token(key, None, Timestamp(u64::MAX)).await.unwrap(), None);
        let fork = NewSession { copy: Some((key, 1)), ..new_session("fork") };
        assert!(!scope.create_session(fork).await.unwrap_err().is_transient());
    }
    let (key, bob) = (f.session("s").await, f.store.tenant(tenant("bob")));
    let status = Status { turn_in_progress: true, ..Status::default() };
    f.commit(Append { status, failures: vec![("trace".into(), 1)], ..append(key, 0, &["a"]) }).await;
    sees_nothing(&bob, key).await;
    assert_ne!(created(bob.create_session(new_session("s")).await.unwrap()).key, key);

    f.commit(closing(key, 1)).await;
    sees_nothing(&f.scope, key).await;
    assert!(f.row(key).await.status.closed);
    assert!(f.scope.create_session(new_session("s")).await.unwrap_err().is_transient());
}

async fn a_repeated_creation_gives_the_first_session(f: Fixture) {
    let request = |id, hash: &str| NewSession {
        idempotency: Some(("k".repeat(10_000), hash.into())),
        max_sessions: Some(1),
        ..new_session(id)
    };
    let first = created(f.scope.create_session(request("a", "body")).await.unwrap());
    assert_eq!(f.scope.create_session(request("b", "body")).await.unwrap(), Created::Repeat(first.clone()));
    assert_eq!(f.scope.create_session(request("b", "other")).await.unwrap(), Created::KeyReused);
    assert_eq!(f.scope.create_session(new_session("a")).await.unwrap(), Created::Repeat(first.clone()));
    created(f.store.tenant(tenant("bob")).create_session(request("b", "other")).await.unwrap());

    f.commit(closing(first.key, 0)).await;
    created(f.scope.create_session(request("b", "other")).await.unwrap());
}

async fn racing_creations_respect_the_key_and_the_limit(f: Fixture) {
    let scopes = [f.scope.clone(), f.reopen().await.tenant(tenant("alice"))];
    let race = async |name: &str, idempotency: Option<(String, String)>| {
        let creations = (0..12).map(|n| {
            let new = new_session(&format!("{name}{n}"));
            scopes[n % 2].create_session(NewSession { idempotency: idempotency.clone(), max_sessions: Some(4), ..new })
        });
        join_all(creations)
            .await
            .into_iter()
            .filter(|outcome| matches!(outcome.as_ref().unwrap(), Created::New(_)))
            .count()
    };
    assert_eq!(race("keyed", Some(("key".into(), "body".into()))).await, 1);
    assert_eq!(race("plain", None).await, 3);
    assert_eq!(f.store.session_count().await.unwrap(), 4);
}

async fn a_fork_begins_with_a_copy(f: Fixture) {
    let source = f.session("source").await;
    let bodies: Vec<_> = (0..2500).map(|n| n.to_string()).collect();
    f.commit(append(source, 0, &bodies)).await;
    for (through, length) in [(0, 0), (2100, 2100), (u64::MAX, 2500)] {
        let new = NewSession { copy: Some((source, through)), ..new_session(&through.to_string()) };
        let fork = created(f.scope.create_session(new).await.unwrap());
        assert_eq!(f.journal(fork.key).await, bodies[..length]);
        f.commit(append(fork.key, fork.head, &["its own"])).await;
    }
    assert_eq!(f.journal(source).await, bodies);
}

async fn idle_sessions_are_found_page_by_page(f: Fixture) {
    for (id, at, hold) in [("old", 20, false), ("held", 5, true), ("oldest", 10, false), ("recent", 30, false)] {
        f.commit(Append { hold, at: Timestamp(at), ..append(f.session(id).await, 0, &["a"]) }).await;
    }
    let first = f.store.expired(Timestamp(30), None, 1).await.unwrap();
    let rest = f.store.expired(Timestamp(30), Some(first[0].key), 10).await.unwrap();
    let mut ids: Vec<_> = first.iter().chain(&rest).map(|row| &row.id).collect();
    ids.sort();
    assert_eq!(ids, ["old", "oldest"]);
}
