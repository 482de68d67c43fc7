//! Workspaces that no session owns. One may be the only copy of work that a restored database has forgotten, so it is
//! moved to `data_dir/trash`, and erased only later.

use std::{
    fs,
    io::{self, ErrorKind},
    path::PathBuf,
    time::Duration,
};

use candor_protocol::Timestamp;
use candor_share::blocking;

use super::Host;

const KEPT_FOR: Duration = Duration::from_secs(14 * 24 * 3600);

impl Host {
    /// Moves the managed workspace of this id to `trash/ID.TIME`, if there is one and it holds anything.
    pub async fn move_to_trash(&self, session_id: &str) -> io::Result<()> {
        let (root, trash) = (self.managed_root(session_id), self.trash());
        let place = trash.join(format!("{session_id}.{}", Timestamp::now().0));
        blocking(move || {
            match fs::read_dir(&root).map(|mut entries| entries.next()) {
                Ok(None) => return Ok(()),
                Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
                _ => {}
            }
            fs::create_dir_all(trash)?;
            fs::rename(root, &place)?;
            tracing::warn!(place = %place.display(), "a workspace that no session owns was moved to the trash");
            Ok(())
        })
        .await
    }

    /// Erases what has been in the trash for two weeks. A name with no time in it is the operator's.
    pub async fn empty_trash(&self) -> io::Result<()> {
        let trash = self.trash();
        blocking(move || {
            let entries = match fs::read_dir(trash) {
                Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
                entries => entries?,
            };
            for entry in entries {
                let path = entry?.path();
                let moved_at = path.extension().and_then(|time| time.to_str()?.parse().ok()).map(Timestamp);
                if moved_at.is_some_and(|moved_at| Timestamp::now().since(moved_at) > KEPT_FOR) {
                    candor_snapshots::remove_tree(&path)?;
                }
            }
            Ok(())
        })
        .await
    }

    fn trash(&self) -> PathBuf {
        self.settings.data_dir.join("trash")
    }
}
