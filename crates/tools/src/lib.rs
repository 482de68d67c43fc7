//! Candor's tool catalogue, argument checks and MCP client.
