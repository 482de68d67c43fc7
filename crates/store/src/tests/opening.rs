use std::{fs, os::unix::fs::PermissionsExt};

use futures_util::future::join_all;

use super::*;

on_both!(what_was_committed_is_there_after_reopening, a_schema_that_is_not_ours_is_refused);

async fn refusal(dir: &std::path::Path, url: Option<&str>) -> String {
    let error = Store::open(dir, url).await.err().expect("a refusal");
    format!("{error} {error:?}")
}

async fn what_was_committed_is_there_after_reopening(mut f: Fixture) {
    let key = f.session("s").await;
    f.commit(append(key, 0, &["a"])).await;
    f.store.close().await;
    f.store = f.reopen().await;
    assert_eq!(f.journal(key).await, ["a"]);
    assert_eq!(f.store.is_shared(), f.url.is_some());
}

async fn a_schema_that_is_not_ours_is_refused(f: Fixture) {
    f.sql(
        "INSERT INTO _sqlx_migrations (version, description, success, checksum, execution_time)
         SELECT 99, 'future', TRUE, checksum, 0 FROM _sqlx_migrations WHERE version = 1",
    )
    .await;
    assert!(refusal(f.dir.path(), f.url.as_deref()).await.contains("version 99"));
    f.sql("UPDATE _sqlx_migrations SET checksum = substr(checksum, 2)").await;
    assert!(refusal(f.dir.path(), f.url.as_deref()).await.contains("a database of its own"));
}

#[tokio::test]
async fn nodes_that_start_together_all_open() {
    for url in [None, None, None, Some(Postgres::shared().new_database())] {
        let dir = TempDir::new().unwrap();
        let starts = (0..6).map(|_| {
            let (dir, url) = (dir.path().join("new"), url.clone());
            tokio::spawn(async move { Store::open(&dir, url.as_deref()).await })
        });
        for store in join_all(starts).await {
            store.unwrap().unwrap().check().await.unwrap();
        }
    }
}

#[tokio::test]
async fn sqlite_is_private_and_durable() {
    let parent = TempDir::new().unwrap();
    let dir = parent.path().join("odd ?#% name");
    let store = Store::open(&dir, None).await.unwrap();
    for (name, mode) in [("", 0o700), ("candor.db", 0o600), ("candor.db-wal", 0o600)] {
        assert_eq!(fs::metadata(dir.join(name)).unwrap().permissions().mode() & 0o777, mode, "{name}");
    }
    assert_eq!(store.db.write::<i64>("PRAGMA synchronous", &[]).await.unwrap(), [2]);
}

#[tokio::test]
async fn a_refusal_names_the_fix_and_never_the_password() {
    let dir = TempDir::new().unwrap();
    let url = Postgres::shared().new_database().replace("postgres@", "postgres:hunter2@");
    for (url, fix) in [
        (format!("{url}_absent"), "Create the database"),
        (url.replace("postgres:hunter2", "nobody:hunter2"), "the user and the password"),
        (url.replace("hunter2", "hunter2/#"), "percent-encoded"),
        (url.replace("postgres://", "mysql://"), "not a PostgreSQL URL"),
        (format!("{url}?sslmode=require"), "sslmode"),
        (format!("{url}?host={}", dir.path().display()), "PostgreSQL is running"),
    ] {
        let refusal = refusal(dir.path(), Some(&url)).await;
        assert!(refusal.contains(fix) && !refusal.contains("hunter2"), "{refusal}");
    }

    let file = dir.path().join("candor.db");
    fs::write(&file, "not a database ".repeat(100)).unwrap();
    assert!(refusal(dir.path(), None).await.contains("Restore it from a backup"));
    assert!(refusal(&file, None).await.contains("Set data_dir"));
}

#[tokio::test]
async fn the_first_migration_is_listed_as_the_first_release_listed_it() {
    let checksum = "A502EFD7868F5FEF23374AE90C3C7D1C9AA245B83B3A4B4CD30A8E2E893237875F5BF651CA43545DE2E3841E13817C77";
    let sql = "SELECT description, success, hex(checksum) FROM _sqlx_migrations
               WHERE version = 1 AND typeof(checksum) = 'blob'";
    let f = Fixture::sqlite().await;
    assert_eq!(f.store.db.one(sql, &[]).await, Ok(("initial".to_owned(), true, checksum.to_owned())));
}

#[tokio::test]
async fn sqlites_writer_has_its_settings() {
    let f = Fixture::sqlite().await;
    let settings =
        [("page_size", 1024), ("auto_vacuum", 2), ("secure_delete", 1), ("foreign_keys", 1), ("temp_store", 2)];
    for (pragma, value) in settings {
        assert_eq!(f.store.db.write::<i64>(&format!("PRAGMA {pragma}"), &[]).await, Ok(vec![value]), "{pragma}");
    }
}

#[tokio::test]
async fn text_that_is_not_utf8_is_damage() {
    let f = Fixture::sqlite().await;
    let error = f.store.db.one::<String>("SELECT CAST(x'ff' AS TEXT)", &[]).await.unwrap_err();
    assert_eq!(error.class, crate::error::Class::Damaged);
}
