//! `file_patch`: applies a diff to one file or several.

use candor_files::{Edit, PatchArgs};

use super::prelude::*;
use crate::tools::edit;

pub const ABOUT: About = About {
    name: "file_patch",
    kind: ToolKind::Write,
    description: "Apply a unified diff or `*** Begin Patch` patch, whole or not at all. It can edit, add, delete and \
        move several files.",
    example: r#"{"path": "src/app.py", "patch": "@@ -1,2 +1,2 @@\n import os\n-n = 1\n+n = 2\n"}"#,
};

#[derive(Deserialize, ToSchema)]
pub struct FilePatch {
    /// Unless the patch names its files
    path: Option<String>,
    /// @@ hunks, with context lines
    patch: String,
}

#[async_trait]
impl Tool for FilePatch {
    fn edit(&self) -> Option<Edit> {
        Some(Edit::Patch(PatchArgs { path: self.path.clone().unwrap_or_default(), patch: self.patch.clone() }))
    }

    async fn run(&self, run: &Run, started: StartProof) -> ToolOutcome {
        edit::apply(run, started).await
    }
}
