//! A command's pseudo-terminal. It is opened here, inside the sandbox if there is one, so that programs find it in `/dev/pts`.

use std::{
    io,
    os::{fd::OwnedFd, unix::process::CommandExt},
    process::Command,
};

use bytes::Bytes;
use candor_protocol::{TaskId, TerminalSize};
use rustix::{
    process::ioctl_tiocsctty,
    termios::{InputModes, OptionalActions, Winsize, tcgetattr, tcsetattr, tcsetwinsize},
};
use tokio::{io::AsyncWriteExt, net::unix::pipe, sync::mpsc, task::AbortHandle};

use crate::wire::{Outbox, SupervisorMessage};

/// More than the kernel holds of a terminal's unread output. It cannot be asked how much that is.
pub const MAX_BUFFERED_BYTES: usize = 256 << 10;

/// The keyboard and the window of a terminal. Drop it when its shell exits, so that the output can come to its end.
pub struct Pty {
    /// The command's side. While it is open, the terminal outlasts a moment in which no program has it open.
    device: OwnedFd,
    /// The server bounds this, by sending no more until it hears `Typed`.
    keys: mpsc::UnboundedSender<Bytes>,
    typist: AbortHandle,
}

impl Pty {
    /// Gives `command` a new terminal for all three streams, and returns it with its output. The command must already be
    /// set to begin a session of its own.
    pub fn open(
        command: &mut Command,
        task: TaskId,
        size: TerminalSize,
        outbox: &Outbox,
    ) -> io::Result<(Self, pipe::Receiver)> {
        let (master, device) = candor_os::open_pty()?;
        tcsetwinsize(&device, window(size))?;
        // So that Backspace takes back a whole character.
        let mut modes = tcgetattr(&device)?;
        modes.input_modes |= InputModes::IUTF8;
        tcsetattr(&device, OptionalActions::Now, &modes)?;
        command.stdin(device.try_clone()?).stdout(device.try_clone()?).stderr(device.try_clone()?);
        control(command, device.try_clone()?);

        // It is no pipe, but is read, written and polled as one.
        rustix::io::ioctl_fionbio(&master, true)?;
        let keyboard = pipe::Sender::from_owned_fd_unchecked(master.try_clone()?)?;
        let output = pipe::Receiver::from_owned_fd_unchecked(master)?;
        let (keys, queue) = mpsc::unbounded_channel();
        let typist = tokio::spawn(keep_typing(task, queue, keyboard, outbox.clone())).abort_handle();
        Ok((Self { device, keys, typist }, output))
    }

    pub fn type_keys(&self, keys: Bytes) {
        let _ = self.keys.send(keys);
    }

    /// The kernel sends SIGWINCH to the program in the foreground.
    pub fn resize(&self, size: TerminalSize) {
        // It fails only for a terminal that a program has hung up, which nothing shows any more.
        let _ = tcsetwinsize(&self.device, window(size));
    }
}

impl Drop for Pty {
    fn drop(&mut self) {
        self.typist.abort();
    }
}

fn window(TerminalSize { cols, rows }: TerminalSize) -> Winsize {
    Winsize { ws_col: cols, ws_row: rows, ws_xpixel: 0, ws_ypixel: 0 }
}

/// Makes `device` the controlling terminal, which is what Ctrl-C, job control and `/dev/tty` need.
#[expect(unsafe_code, reason = "only the process itself can take a terminal, between fork and exec")]
fn control(command: &mut Command, device: OwnedFd) {
    // SAFETY: the closure makes one system call: it takes no lock and allocates nothing.
    unsafe { command.pre_exec(move || Ok(ioctl_tiocsctty(&device)?)) };
}

async fn keep_typing(
    task: TaskId,
    mut queue: mpsc::UnboundedReceiver<Bytes>,
    mut keyboard: pipe::Sender,
    outbox: Outbox,
) {
    while let Some(keys) = queue.recv().await
        && keyboard.write_all(&keys).await.is_ok()
    {
        outbox.send(&SupervisorMessage::Typed(task));
    }
}
