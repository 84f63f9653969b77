//! Applies Airship Armada manifests through Helm 2's Tiller.

pub mod cluster;
pub mod hapi;
pub mod health;
pub mod manifest;
pub mod sandbox;
pub mod source;
pub mod tiller;
