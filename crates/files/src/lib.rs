//! Candor's file tools, confined to a workspace.
