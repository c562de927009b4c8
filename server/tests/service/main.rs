//! Drives the real binary through real gRPC, on real PostgreSQL.

mod harness;

mod auth;
mod blog;
mod client;
mod commands;
mod doctor;
mod faults;
mod groups;
mod import;
mod keys;
mod manual;
mod migrate;
mod once;
mod operations;
mod orders;
mod outbox;
mod payments;
mod plans;
