//! The built plugin and examples, under each release of the real WasmEdge CLI.

mod batch;
mod c_guest;
mod containers;
mod embedder;
mod embedding;
mod events;
mod examples;
mod host;
mod installation;
mod installer;
mod language;
mod load;
mod names;
mod packages;
mod raw;
mod script;
mod server;
mod settings;
mod tools;
mod user;
