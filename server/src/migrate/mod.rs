//! Applies the migrations and keeps their ledger honest.
