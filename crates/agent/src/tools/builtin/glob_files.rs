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

impl GlobFiles {
    fn arguments(&self) -> GlobArgs {
        GlobArgs { pattern: self.pattern.clone(), directory: self.directory.clone() }
    }
}

#[async_trait]
impl Tool for GlobFiles {
    async fn prepare(&self, run: &Run) -> Result<(), ToolError> {
        Ok(run.session.workspace.check().await?)
    }

    fn subject(&self) -> Subject {
        Subject::Path(self.arguments().start().to_string_lossy().into_owned())
    }

    async fn run(&self, run: &Run, started: StartProof) -> ToolOutcome {
        files::search(run, run.session.workspace.glob(self.arguments(), started.into_hidden())).await
    }
}
