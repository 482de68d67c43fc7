//! `grep_search`: finds lines in files.

use candor_files::GrepArgs;

use super::prelude::*;
use crate::tools::files;

pub const ABOUT: About = About {
    name: "grep_search",
    kind: ToolKind::Read,
    description: "Find lines in files by regular expression. Skips ignored files.",
    example: r#"{"pattern": "def \\w+", "include": "*.py"}"#,
};

#[derive(Clone, Deserialize, ToSchema)]
pub struct GrepSearch {
    pattern: String,
    directory: Option<String>,
    /// File glob, such as *.py
    include: Option<String>,
    /// Lines around each match
    context: Option<usize>,
    /// List only files, with counts
    files_only: Option<bool>,
}

#[async_trait]
impl Tool for GrepSearch {
    async fn prepare(&self, run: &Run) -> Result<(), ToolError> {
        Ok(run.session.workspace.check().await?)
    }

    fn subject(&self) -> Subject {
        Subject::Path(self.directory.clone().unwrap_or_default())
    }

    async fn run(&self, run: &Run, started: StartProof) -> ToolOutcome {
        let Self { pattern, directory, include, context, files_only } = self.clone();
        let (context, files_only) = (context.unwrap_or_default(), files_only.unwrap_or_default());
        let arguments = GrepArgs { pattern, directory, include, context, files_only };
        files::search(run, run.session.workspace.grep(arguments, run.session.mask()?, started.into_hidden())).await
    }
}
