//! Reads what a person types between turns, with editing and a history that outlasts the process.

use std::{
    fs::{DirBuilder, OpenOptions},
    io, mem,
    os::unix::fs::{DirBuilderExt, OpenOptionsExt},
    path::PathBuf,
    sync::{Arc, Mutex, PoisonError},
};

use anyhow::{Context, Result};
use rustix::termios::{OptionalActions, Termios, tcgetattr, tcsetattr};
use rustyline::{Config, DefaultEditor, error::ReadlineError};

use crate::{
    config::variable,
    run::keyboard::Keyboard,
    terminal::{self, Tone},
};

const MAX_HISTORY_ENTRIES: usize = 1000;
/// A longer prompt was pasted, and is not kept.
const MAX_ENTRY_BYTES: usize = 16 << 10;

pub struct LineEditor {
    /// Shared with the thread that waits for keys.
    reader: Arc<Mutex<Reader>>,
    /// The terminal's settings, to put back if the conversation ends while a line is being edited.
    settings: Termios,
}

struct Reader {
    editor: DefaultEditor,
    history: Option<PathBuf>,
}

impl LineEditor {
    pub fn start() -> Result<Self> {
        let config = Config::builder().max_history_size(MAX_HISTORY_ENTRIES)?.history_ignore_space(true).build();
        let mut editor = DefaultEditor::with_config(config).context("cannot use the terminal")?;
        let history = history_file().and_then(|file| Ok(editor.load_history(&file).map(|()| file)?));
        let reader = Reader { editor, history: history.inspect_err(warn_of_lost_history).ok() };
        Ok(Self { reader: Arc::new(Mutex::new(reader)), settings: tcgetattr(io::stdin())? })
    }

    /// The next entry that is not blank, or `None` after Ctrl-D.
    pub async fn read(&mut self) -> Result<Option<String>> {
        let reader = self.reader.clone();
        let read = tokio::task::spawn_blocking(move || reader.lock().unwrap_or_else(PoisonError::into_inner).read());
        read.await?.context("cannot read from the terminal")
    }
}

impl Drop for LineEditor {
    fn drop(&mut self) {
        if self.reader.try_lock().is_err() {
            let _ = tcsetattr(io::stdin(), OptionalActions::Now, &self.settings);
            terminal::leave_line_editing();
        }
    }
}

impl Reader {
    fn read(&mut self) -> Result<Option<String>, ReadlineError> {
        let (mut entry, mut typed) = (String::new(), typed_ahead());
        loop {
            let prompt = if entry.is_empty() { "> " } else { "  " };
            match self.editor.readline_with_initial(prompt, (&mem::take(&mut typed), "")) {
                Ok(line) => match line.strip_suffix('\\') {
                    Some(unfinished) => entry.extend([unfinished, "\n"]),
                    None if entry.trim().is_empty() && line.trim().is_empty() => entry.clear(),
                    None => break entry.push_str(&line),
                },
                // Ctrl-C drops what was typed. It does not leave, since it is often pressed just as a turn ends.
                Err(ReadlineError::Interrupted) => entry.clear(),
                Err(ReadlineError::Eof) => return Ok(None),
                Err(ReadlineError::Io(error)) if error.kind() == io::ErrorKind::InvalidData => {
                    terminal::say(
                        &[Tone::Doubt.of("That was not UTF-8, so it is dropped. Set the terminal to UTF-8.")],
                    );
                    entry.clear();
                }
                Err(error) => return Err(error),
            }
        }
        self.remember(&entry);
        Ok(Some(entry))
    }

    fn remember(&mut self, entry: &str) {
        if entry.len() <= MAX_ENTRY_BYTES
            && self.editor.add_history_entry(entry).is_ok()
            && let Some(Err(error)) = self.history.as_ref().map(|file| self.editor.append_history(file))
        {
            warn_of_lost_history(&error.into());
            self.history = None;
        }
    }
}

/// The lines that were entered during a turn. They wait for Enter again, so nothing runs on top of an ending that nobody has read.
fn typed_ahead() -> String {
    let mut typed = Keyboard::open().map(|keyboard| keyboard.lines_waiting()).unwrap_or_default();
    typed.retain(|letter| !letter.is_control() || letter == '\n');
    match typed.trim_end() {
        "" => String::new(),
        // A line that was not finished is still in the terminal, and follows.
        lines => format!("{lines} "),
    }
}

/// Makes the file if need be. Only its owner can read it, since it holds prompts.
fn history_file() -> Result<PathBuf> {
    let in_home = || Some(PathBuf::from(variable("HOME")?).join(".local/state"));
    let folder = variable("XDG_STATE_HOME").map(PathBuf::from).or_else(in_home).context("there is no home folder")?;
    let (folder, file) = (folder.join("candor"), folder.join("candor/history"));
    let made = DirBuilder::new().recursive(true).mode(0o700).create(folder);
    let opened = made.and_then(|()| OpenOptions::new().create(true).append(true).mode(0o600).open(&file));
    opened.with_context(|| format!("cannot write {}", file.display()))?;
    Ok(file)
}

fn warn_of_lost_history(error: &anyhow::Error) {
    terminal::say(&[Tone::Doubt.of(format_args!("The history of prompts is not kept: {error:#}"))]);
}
