//! What approving a command for a whole session grants.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

/// The programs that a command is made of, with its redirections and the variables it sets.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shape {
    /// A name alone; or the whole command, where its arguments choose what runs.
    pub programs: BTreeSet<Vec<String>>,
    /// The operator, and the target.
    pub redirections: BTreeSet<(String, String)>,
    pub variables: BTreeSet<(String, String)>,
    /// Where it goes by `cd`, in order.
    pub folders: Vec<String>,
    /// As `programs`, each with its subcommand. `None` if one of those is not known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub subcommands: Option<BTreeSet<Vec<String>>>,
}

impl Shape {
    /// Adds a call's `cwd` and `env`, which count as a `cd` and as assignments do.
    #[must_use]
    pub fn with_context(mut self, cwd: Option<&str>, env: &BTreeMap<String, String>) -> Self {
        self.folders.splice(..0, cwd.map(String::from));
        self.variables.extend(env.clone());
        self
    }

    /// Whether approving `self` approves `other`: no new program, redirection or variable.
    pub fn covers(&self, other: &Shape) -> bool {
        other.programs.is_subset(&self.programs)
            && other.redirections.is_subset(&self.redirections)
            && other.variables.is_subset(&self.variables)
            && (other.folders == self.folders || !other.depends_on_folder())
    }

    /// As [`Self::covers`], and with no new subcommand either.
    pub fn covers_by_subcommand(&self, other: &Shape) -> bool {
        let both = self.subcommands.as_ref().zip(other.subcommands.as_ref());
        self.covers(other) && both.is_some_and(|(own, others)| others.is_subset(own))
    }

    /// Whether its commands' words say all that it does: it sets no variable, redirects to or from no file, and names no
    /// program by a path from another folder.
    pub fn is_only_commands(&self) -> bool {
        self.variables.is_empty()
            && self
                .redirections
                .iter()
                .all(|(operator, target)| target == "/dev/null" || (operator.ends_with('&') && target.starts_with('&')))
            && (self.folders.iter().all(|folder| folder == ".") || !self.depends_on_folder())
    }

    /// In another folder, `> out.log` is another file and `./build` is another program.
    fn depends_on_folder(&self) -> bool {
        let relative = |path: &String| !path.starts_with('/');
        self.redirections.iter().any(|(_, target)| relative(target) && !target.starts_with('&'))
            || self.programs.iter().flatten().any(|word| relative(word) && word.contains('/'))
    }
}
