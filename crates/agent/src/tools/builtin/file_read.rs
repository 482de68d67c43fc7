//! `file_read`: a page of a text file, an image, or the names in a folder.

use candor_blobs::BlobError;
use candor_files::{MAX_IMAGE_SIDE, Output, ReadArgs};
use candor_session::state::notices::BLOB_PREFIX;

use super::prelude::*;
use crate::tools::files;

pub const ABOUT: About = About {
    name: "file_read",
    kind: ToolKind::Read,
    description: "Read a text file or look at an image. Paths are relative to the workspace. Read a long file in \
        parts.",
    example: r#"{"path": "src/app.py", "offset": 1, "limit": 200}"#,
};

#[derive(Deserialize, ToSchema)]
pub struct FileRead {
    path: String,
    /// First line, from 1
    offset: Option<usize>,
    /// Number of lines
    #[schema(minimum = 1)]
    limit: Option<usize>,
}

#[async_trait]
impl Tool for FileRead {
    async fn prepare(&self, run: &Run) -> Result<(), ToolError> {
        Ok(run.session.workspace.check().await?)
    }

    fn subject(&self) -> Subject {
        Subject::Path(self.path.clone())
    }

    async fn run(&self, run: &Run, started: StartProof) -> ToolOutcome {
        if let Some(blob) = self.path.strip_prefix(BLOB_PREFIX) {
            return read_blob(run, blob.trim()).await;
        }
        let arguments = ReadArgs { path: self.path.clone(), offset: self.offset, limit: self.limit };
        let read = run.session.workspace.read_file(arguments, run.session.mask()?, started.into_hidden());
        match run.halt.unless_tripped(read).await {
            Ok(read) => files::result_with_rules(run, read?.map_err(|it| files::or_by_command(run, it))?).await,
            Err(_) => Ok(Some(CallResult::done("The read was stopped before it was done."))),
        }
    }
}

/// An image that was trimmed from the conversation.
async fn read_blob(run: &Run, blob: &str) -> ToolOutcome {
    let bytes = match run.session.images.blobs.get(blob).await {
        Ok(bytes) => bytes,
        Err(BlobError::Missing) => return Err(ToolError::mistake("This session has no image with that id.")),
        Err(error) => return Err(ToolError::mistake(format!("That image cannot be read: {error}."))),
    };
    let decoded = run.session.images.decode(bytes, MAX_IMAGE_SIDE).await;
    let picture = decoded.map_err(|cause| ToolError::mistake(format!("That image cannot be shown: {cause}")))?;
    let output = Output { text: "The image again.".to_owned(), result: None, image: Some(picture), seen: None };
    Ok(Some(files::result(run, output).await?))
}
