//! `ask_user`: puts a question in the journal. A client's answer, or the timeout, then gives the call its result.

use candor_protocol::Question;
use candor_session::record::Record;

use super::prelude::*;

pub const ABOUT: About = About {
    name: "ask_user",
    kind: ToolKind::Read,
    description: "Ask the user one question, and wait for the answer. Use it for a choice that is theirs to make, not \
        for what you can find out yourself.",
    example: r#"{"question": "Which database should this use?", "options": ["SQLite", "PostgreSQL"]}"#,
};

const MAX_QUESTION_BYTES: usize = 8 << 10;
const MAX_OPTIONS: usize = 16;
const MAX_OPTION_BYTES: usize = 512;

#[derive(Deserialize, ToSchema)]
pub struct AskUser {
    question: String,
    /// Answers to suggest; the user may give another
    #[serde(default)]
    options: Vec<String>,
}

#[async_trait]
impl Tool for AskUser {
    async fn prepare(&self, _run: &Run) -> Result<(), ToolError> {
        let fits = |text: &str, limit| !text.trim().is_empty() && text.len() <= limit;
        if !fits(&self.question, MAX_QUESTION_BYTES) {
            return Err(ToolError::mistake(format!(
                "`question` needs some text, of at most {MAX_QUESTION_BYTES} bytes."
            )));
        }
        if self.options.len() > MAX_OPTIONS || !self.options.iter().all(|option| fits(option, MAX_OPTION_BYTES)) {
            return Err(ToolError::mistake(format!(
                "Give at most {MAX_OPTIONS} `options`, each with some text, of at most {MAX_OPTION_BYTES} bytes."
            )));
        }
        Ok(())
    }

    async fn run(&self, run: &Run, started: StartProof) -> ToolOutcome {
        let (question, options) = (self.question.clone(), self.options.clone());
        let timeout_seconds = run.turn.options.approval_timeout_seconds;
        let question = Question { call_id: started.call(), question, options, timeout_seconds };
        run.session.journal.write(|journal| {
            run.halt.check()?;
            journal.append(run.by, Record::QuestionAsked(Box::new(question)));
            Ok(None)
        })
    }

    /// So that a person gets an agent's questions one at a time.
    fn runs_in_order() -> bool {
        true
    }
}
