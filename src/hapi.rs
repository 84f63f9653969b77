//! Tiller's wire messages and gRPC stubs, generated from `proto/`.
#![allow(missing_docs, clippy::large_enum_variant)]

pub mod chart {
    tonic::include_proto!("hapi.chart");
}

pub mod release {
    tonic::include_proto!("hapi.release");
}

pub mod services {
    pub mod tiller {
        tonic::include_proto!("hapi.services.tiller");
    }
}

pub mod version {
    tonic::include_proto!("hapi.version");
}
