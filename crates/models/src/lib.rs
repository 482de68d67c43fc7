//! Candor's adapters for model providers.
