//! The options and request fields that take one of a few words.

use serde::{Deserialize, Deserializer, Serialize, de};
use utoipa::ToSchema;

/// Declares a choice that people type, so it is read in any letter case.
macro_rules! choice {
    ($name:ident { $($(#[$meta:meta])* $variant:ident = $text:literal,)* }) => {
        #[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, ToSchema)]
        #[serde(rename_all = "snake_case")]
        pub enum $name {
            $($(#[$meta])* $variant,)*
        }

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                match String::deserialize(deserializer)?.trim().to_ascii_lowercase().as_str() {
                    $($text => Ok(Self::$variant),)*
                    _ => Err(de::Error::custom(format_args!("expected one of: {}", [$($text),*].join(", ")))),
                }
            }
        }
    };
}

choice!(ApprovalPolicy {
    /// Never asks.
    Yolo = "yolo",
    /// Asks unless the call only reads.
    #[default]
    Auto = "auto",
    /// Always asks.
    Interactive = "interactive",
});

choice!(ApprovalScope {
    #[default]
    Once = "once",
    /// That tool from now on. For `bash_run`, only commands made of the same programs, with no new redirection.
    Session = "session",
    /// As `session`, but only with the same subcommands: `git status` does not cover `git reset`. For `web_fetch`, only
    /// with the same scheme, host and port.
    Subcommand = "subcommand",
});

choice!(RuleAction {
    /// Runs with no approval.
    Allow = "allow",
    /// Needs an approval each time, whatever the policy or an earlier approval says.
    #[default]
    Ask = "ask",
    Deny = "deny",
});

choice!(CheckTime {
    /// After each reply in which a file tool changed a file.
    AfterEdit = "after_edit",
    /// Before a turn that may have changed something is `completed`.
    #[default]
    BeforeEnd = "before_end",
});

choice!(IfBusy {
    #[default]
    Reject = "reject",
    /// Runs after the turns ahead of it, unless one of them fails.
    Queue = "queue",
    /// Joins the running turn before its next model request.
    Steer = "steer",
    /// Cancels the running turn, then runs.
    Interrupt = "interrupt",
});

choice!(OnRestart {
    /// The turn ends as `interrupted`.
    #[default]
    Fail = "fail",
    /// The turn goes on, on the restarted server or on another node.
    Continue = "continue",
});

choice!(SessionOrder {
    /// Newest first.
    #[default]
    Created = "created",
    /// By `last_activity`, latest first.
    Activity = "activity",
});
