//! What holds a tenant's commands in.

pub use super::{
    quotas::{project_of, set_project, set_project_limit},
    seccomp::filter_system_calls,
};

/// Whether the system has what bubblewrap and a limit on CPU need: namespaces and cgroups. A host may still refuse them.
pub const SUPPORTS_CONFINEMENT: bool = true;
