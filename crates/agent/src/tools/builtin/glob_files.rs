//! `glob_files`: finds files by name.

use candor_files::GlobArgs;

use super::prelude::*;
use crate::tools::files;

pub const ABOUT: About = About {
    name: "glob_files",
    kind: ToolKind::Read,
    description: "Find files and folders by name. Skips ignored files.",
    example: r#"{"pattern": "**/*.py"}"#,
};

#[derive(Deserialize, ToSchema)]
pub struct GlobFiles {
    /// Such as **/*.py
    pattern: String,
    directory: Option<String>,
}

#[async_trait]
impl Tool for GlobFiles {
    async fn prepare(&self, run: &Run) -> Result<(), ToolError> {
        Ok(run.session.workspace.check().await?)
    }

    async fn run(&self, run: &Run, _started: StartProof) -> ToolOutcome {
        let arguments = GlobArgs { pattern: self.pattern.clone(), directory: self.directory.clone() };
        files::search(run, run.session.workspace.glob(arguments)).await
    }
}
