//! The built `toktally serve`, over real sockets.

mod accounting;
mod bypass;
mod cache;
mod compression;
mod discovery;
mod faults;
mod golden;
mod http2;
mod leaving;
mod limits;
mod memory;
mod privacy;
mod proxying;
mod refused_fields;
mod reload;
mod rig;
mod settings;
mod shutdown;
mod stalls;
mod tls;
mod tokenizer;
mod unknown_routes;
mod wire;
