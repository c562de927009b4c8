//! The engine behind each of its front ends, over real gRPC, HTTP and PostgreSQL.

mod copies;
mod durability;
mod erasure;
mod expiry;
mod groups;
mod hang_ups;
mod http;
mod leases;
mod migrating;
mod mistakes;
mod once;
mod outcomes;
mod plans;
mod pooler;
mod prepared;
mod recovery;
mod replays;
mod requests;
mod rig;
mod settle;
mod setup;
mod transactions;
