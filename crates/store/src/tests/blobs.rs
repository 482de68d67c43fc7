use std::fs;

use super::*;

#[tokio::test]
async fn a_blob_is_found_by_its_hash_and_by_nothing_else() {
    let dir = TempDir::new().unwrap();
    let folder = dir.path().join("session/blobs");
    let blobs = Blobs::new(folder.clone());
    assert_eq!(blobs.get(&"0".repeat(64)).await.unwrap(), None);

    let id = blobs.put(b"abc".to_vec()).await.unwrap();
    assert_eq!(id, "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
    assert_eq!(blobs.put(b"abc".to_vec()).await.unwrap(), id);
    assert_eq!(blobs.get(&id).await.unwrap().unwrap(), b"abc");
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);

    let outside = dir.path().join("session/outside");
    fs::write(&outside, "secret").unwrap();
    for text in ["", ".", "../outside", outside.to_str().unwrap(), "\0", &"é".repeat(32), &"a".repeat(5000)] {
        assert_eq!(blobs.get(text).await.unwrap(), None);
    }
}

#[tokio::test]
async fn a_copy_outlives_its_source() {
    let dir = TempDir::new().unwrap();
    let (source, copy) = (Blobs::new(dir.path().join("source")), Blobs::new(dir.path().join("copy")));
    source.copy_to(&copy).await.unwrap();
    let id = source.put(vec![1, 2, 3]).await.unwrap();
    for _ in 0..2 {
        source.copy_to(&copy).await.unwrap();
    }
    fs::remove_dir_all(dir.path().join("source")).unwrap();
    assert_eq!(copy.get(&id).await.unwrap().unwrap(), [1, 2, 3]);
}
