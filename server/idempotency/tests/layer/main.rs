//! The layer in front of a small service of its own, over real gRPC and PostgreSQL.

mod durability;
mod expiry;
mod groups;
mod hang_ups;
mod leases;
mod outcomes;
mod plans;
mod recovery;
mod replays;
mod requests;
mod rig;
mod settle;
mod setup;
mod twins;
