//! Candor's session manager and turn pipeline.
