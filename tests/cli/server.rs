//! The example server, over real connections on the loopback interface.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, Command, Stdio};
use std::time::Duration;
use std::{fs, thread};

use serde_json::Value;
use xtask::server;

use crate::embedder::Embedder;
use crate::host::{Outcome, model, models};
use crate::user::User;

fn can_embed() -> bool {
    Embedder::sdk().is_some()
}

fn command(model: &str) -> Command {
    let mut command = server::command("server").unwrap();
    command.arg(server::guest()).arg(models().join(model)).args(["--port", "0", "--workers", "2"]);
    command
}

struct Server {
    process: Child,
    address: String,
}

impl Server {
    fn start(command: &mut Command) -> Self {
        let mut server = Self { process: command.stdout(Stdio::piped()).spawn().unwrap(), address: String::new() };
        // The pipe stays open, because WasmEdge logs to it.
        let line = BufReader::new(server.process.stdout.as_mut().unwrap()).lines().next().unwrap().unwrap();
        server.address = line.split('/').nth(2).expect(&line).to_owned();
        assert!(server.address.starts_with("127.0.0.1:"));
        server
    }

    fn send(&self, path: &str, header: &str, body: &[u8]) -> (u16, Value) {
        let (mut stream, mut response) = (TcpStream::connect(&self.address).unwrap(), String::new());
        stream.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
        let head = format!("POST {path} HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n{header}\r\n\r\n");
        stream.write_all(&[head.as_bytes(), body].concat()).unwrap();
        stream.read_to_string(&mut response).unwrap();
        (response[9..12].parse().unwrap(), serde_json::from_str(response.split_once("\r\n\r\n").unwrap().1).unwrap())
    }

    fn classify(&self, photo: &[u8]) -> (u16, Value) {
        self.send("/classify", &format!("Content-Length: {}", photo.len()), photo)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}

#[test]
fn clients_at_once_all_get_their_answers() {
    if !can_embed() {
        return;
    }
    let server = Server::start(&mut command("colors.tflite"));
    let client = || {
        for _ in 0..10 {
            let (status, classes) = server.classify(&model("flag.png"));
            assert_eq!((status, &classes[0]["label"], &classes[1]["label"]), (200, &"green".into(), &"blue".into()));
        }
    };
    thread::scope(|scope| (0..4).for_each(|_| drop(scope.spawn(client))));
}

#[test]
fn bad_requests_are_refused_and_the_server_carries_on() {
    if !can_embed() {
        return;
    }
    let user = User::new();
    fs::write(user.home.join("labels.txt"), "rot\ngrün\nblau\n").unwrap();
    let server = Server::start(command("colors.tflite").arg(user.home.join("labels.txt")).args(["--max-bytes", "200"]));
    let chunk = format!("c9\r\n{}\r\n0\r\n\r\n", "x".repeat(201));
    for ((status, body), expected) in [
        (server.classify(b"not a photo"), 400),
        (server.classify(b""), 400),
        (server.send("/", "Content-Length: 0", b""), 404),
        (server.send("/classify", "Content-Length: 1000000000000", b""), 413),
        (server.send("/classify", "Transfer-Encoding: chunked", chunk.as_bytes()), 413),
    ] {
        assert!(status == expected && body["error"].is_string(), "{status} {body}");
    }
    assert_eq!(server.classify(&model("flag.png")).1[0]["label"], "grün");
}

/// Answers `7` to any photo but one of a single byte, on which it traps. A trap leaves it answering `0`.
const FRAGILE: &str = r#"(module (memory (export "memory") 1) (data (i32.const 0) "7")
    (func (export "resize") (param i32) (result i32)
        (if (i32.eq (local.get 0) (i32.const 1)) (then (i32.store8 (i32.const 0) (i32.const 48)) unreachable))
        (i32.const 8))
    (func (export "load") (export "classify") (result i32) (i32.const 200))
    (func (export "address") (result i32) (i32.const 0))
    (func (export "length") (result i32) (i32.const 1)))"#;

#[test]
fn a_guest_that_traps_is_replaced() {
    if !can_embed() {
        return;
    }
    let user = User::new();
    let guest = user.home.join("guest.wasm");
    fs::write(&guest, wat::parse_str(FRAGILE).unwrap()).unwrap();
    let mut command = server::command("server").unwrap();
    let server = Server::start(command.args([&guest, &guest]).args(["--port", "0", "--workers", "1"]));
    assert_eq!(server.classify(b"x").0, 500);
    assert_eq!(server.classify(b"xy"), (200, 7.into()));
}

#[test]
fn it_does_not_start_with_a_model_that_cannot_run() {
    if can_embed() {
        Outcome::of(&mut command("unsupported.tflite")).assert_fails("MatrixDeterminant");
    }
}
