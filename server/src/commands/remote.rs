//! Finds the server that a command talks to, and its token.
