//! Drives the real binary through real gRPC, on real PostgreSQL.

mod harness;

mod auth;
mod blog;
mod client;
mod clocks;
mod commands;
mod connect;
mod doctor;
mod faults;
mod groups;
mod import;
mod keys;
mod locks;
mod manual;
mod migrate;
mod once;
mod operations;
mod orders;
mod outbox;
mod payments;
mod plans;
mod sites;
mod upgrade;
