//! The example server, over real connections on the loopback interface.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{fs, thread};

use serde_json::Value;
use xtask::process::run;
use xtask::{paths, python, server};

use crate::embedder::Embedder;
use crate::host::{Outcome, blank_webp, model, models};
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
        let server = Self::start_anywhere(command);
        assert!(server.address.starts_with("127.0.0.1:"));
        server
    }

    fn start_anywhere(command: &mut Command) -> Self {
        let mut server = Self { process: command.stdout(Stdio::piped()).spawn().unwrap(), address: String::new() };
        // The pipe stays open, because WasmEdge logs to it.
        let line = BufReader::new(server.process.stdout.as_mut().unwrap()).lines().next().unwrap().unwrap();
        server.address = line.split('/').nth(2).expect(&line).to_owned();
        server
    }

    fn connect(&self) -> TcpStream {
        let stream = TcpStream::connect(&self.address).unwrap();
        stream.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
        stream
    }

    /// Sends a request, and leaves its response unread.
    fn begin(&self, target: &str, header: &str, body: &[u8]) -> TcpStream {
        let mut stream = self.connect();
        let head = format!("{target} HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n{header}\r\n\r\n");
        stream.write_all(&[head.as_bytes(), body].concat()).unwrap();
        stream
    }

    fn send(&self, path: &str, header: &str, body: &[u8]) -> (u16, Value) {
        let (status, body) = response(self.begin(&format!("POST {path}"), header, body));
        (status, serde_json::from_str(&body).unwrap())
    }

    fn get(&self, path: &str) -> (u16, String) {
        response(self.begin(&format!("GET {path}"), "Accept: */*", b""))
    }

    fn metric(&self, name: &str) -> u64 {
        self.get("/metrics").1.lines().find_map(|line| line.strip_prefix(name)?.trim().parse().ok()).expect(name)
    }

    fn terminate(&self) {
        run(Command::new("sh").arg("-c").arg(format!("kill -TERM {}", self.process.id()))).unwrap();
    }

    fn classify(&self, photo: &[u8]) -> (u16, Value) {
        self.send("/classify", &format!("Content-Length: {}", photo.len()), photo)
    }
}

fn response(mut stream: TcpStream) -> (u16, String) {
    let mut response = String::new();
    stream.read_to_string(&mut response).unwrap();
    (response[9..12].parse().unwrap(), response.split_once("\r\n\r\n").unwrap().1.to_owned())
}

#[track_caller]
fn wait_until(mut has_happened: impl FnMut() -> bool) {
    let started = Instant::now();
    while !has_happened() {
        assert!(started.elapsed() < Duration::from_secs(60), "it never happened");
        thread::sleep(Duration::from_millis(10));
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
        // More than the sockets hold, so that the refusal comes while the client is still sending.
        (server.classify(&vec![0; 32 << 20]), 413),
        (server.send("/classify", "Content-Encoding: gzip", b""), 415),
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
    assert_eq!(server.metric("server_guest_traps_total"), 1);
}

/// Answers `7` to any photo, once the file `go` is in the model's folder.
const WAITING: &str = r#"(module
    (import "wasi_snapshot_preview1" "path_filestat_get" (func $stat (param i32 i32 i32 i32 i32) (result i32)))
    (memory (export "memory") 1) (data (i32.const 0) "7go")
    (func (export "resize") (param i32) (result i32) (i32.const 128))
    (func (export "load") (result i32) (i32.const 200))
    (func (export "classify") (result i32)
        (loop (br_if 0 (call $stat (i32.const 3) (i32.const 0) (i32.const 1) (i32.const 2) (i32.const 64))))
        (i32.const 200))
    (func (export "address") (result i32) (i32.const 0))
    (func (export "length") (result i32) (i32.const 1)))"#;

#[test]
fn a_full_queue_answers_503_and_sigterm_loses_none_of_it() {
    if !can_embed() {
        return;
    }
    let user = User::new();
    let guest = user.home.join("guest.wasm");
    fs::write(&guest, wat::parse_str(WAITING).unwrap()).unwrap();
    let mut command = server::command("server").unwrap();
    let mut server = Server::start(command.args([&guest, &guest]).args("--port 0 --workers 1 --queue 2".split(' ')));
    let accepted = [(); 3].map(|()| server.begin("POST /classify", "Content-Length: 1", b"x"));
    wait_until(|| server.metric("server_busy_workers") == 1 && server.metric("server_queued_requests") == 2);
    assert_eq!((server.classify(b"x").0, server.get("/v2/health/live").0), (503, 200));
    assert_eq!(server.metric(r#"server_requests_total{route="classify",status="503"}"#), 1);

    let _idle = server.connect();
    server.terminate();
    wait_until(|| TcpStream::connect(&server.address).is_err());
    fs::write(user.home.join("go"), "").unwrap();
    accepted.into_iter().for_each(|stream| assert_eq!(response(stream), (200, "7".into())));
    assert!(server.process.wait().unwrap().success());
}

#[test]
fn a_draining_server_is_not_ready_but_still_answers() {
    if !can_embed() {
        return;
    }
    let server = Server::start(command("colors.tflite").args(["--drain-seconds", "600"]));
    assert_eq!(server.get("/v2/health/ready").0, 200);
    server.terminate();
    wait_until(|| server.get("/v2/health/ready").0 == 503);
    assert_eq!(server.classify(&model("flag.png")).1[0]["label"], "green");

    let (mut kept, mut answer) = (server.connect(), String::new());
    kept.write_all(b"GET /v2/health/live HTTP/1.1\r\nHost: localhost\r\n\r\n").unwrap();
    kept.read_to_string(&mut answer).unwrap();
    assert!(answer.starts_with("HTTP/1.1 200") && answer.contains("connection: close"), "{answer}");
}

#[test]
fn idle_connections_do_not_keep_a_client_out() {
    if !can_embed() {
        return;
    }
    let server = Server::start(&mut command("colors.tflite"));
    let _idle = [(); 200].map(|()| server.connect());
    // The answer comes while they are all still open, and not when they have timed out.
    assert!(server.metric("server_connections") > 200);

    // With few descriptors, it must hang up on some to make room.
    let (plain, mut shell) = (command("colors.tflite"), Command::new("sh"));
    shell.args(["-c", r#"ulimit -n 64; exec "$0" "$@""#]).arg(plain.get_program()).args(plain.get_args());
    let server = Server::start(shell.env("WASMEDGE_PLUGIN_PATH", paths::plugin()));
    let mut idle = [(); 40].map(|()| server.connect());
    assert_eq!(server.classify(&model("flag.png")).0, 200);
    assert_eq!(idle[0].read(&mut [0]).unwrap(), 0);
}

#[test]
fn a_small_file_of_many_pixels_is_refused_before_it_fills_the_memory() {
    if !can_embed() {
        return;
    }
    let server = Server::start(command("colors.tflite").env_remove("WASMEDGE_TRACT_MAX_MEMORY_BYTES"));
    let (status, body) = server.classify(&blank_webp(11_000));
    assert!(status == 413 && body["error"].as_str().unwrap().contains("11000x11000"), "{status} {body}");
    assert_eq!(server.classify(&blank_webp(4000)).0, 200);
    let status = fs::read_to_string(format!("/proc/{}/status", server.process.id())).unwrap();
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB")?.trim().parse().ok());
    assert!(peak.is_some_and(|kib: u64| kib < 400 << 10), "{peak:?}");
}

#[test]
fn a_token_guards_all_but_the_probes() {
    if !can_embed() {
        return;
    }
    let user = User::new();
    let (file, photo) = (user.home.join("token"), model("flag.png"));
    fs::write(&file, "\n").unwrap();
    Outcome::of(command("colors.tflite").arg("--token-file").arg(&file)).assert_fails("must hold one token");
    fs::write(&file, "\u{feff}sesame\r\n").unwrap();
    let server = Server::start(command("colors.tflite").arg("--token-file").arg(&file));
    let with = |value| {
        server.send("/classify", &format!("Authorization: {value}\r\nContent-Length: {}", photo.len()), &photo).0
    };
    let values =
        ["Bearer sesame", "bearer  sesame", "Bearer sesam", "Bearer sesame2", "Bearer", "Basic sesame", "sesame"];
    assert_eq!(values.map(with), [200, 200, 401, 401, 401, 401, 401]);
    let paths = ["/v2/health/live", "/v2/health/ready", "/metrics", "/v2", "/v2/models/colors", "/v1/models", "/"];
    assert_eq!(paths.map(|path| server.get(path).0), [200, 200, 200, 401, 401, 401, 401]);
}

#[test]
fn it_listens_on_the_address_that_it_is_given() {
    if can_embed() {
        let server = Server::start_anywhere(command("colors.tflite").args(["--address", "127.0.0.2"]));
        assert!(server.address.starts_with("127.0.0.2:") && server.get("/v2/health/live").0 == 200);
    }
}

#[test]
fn the_clients_of_triton_openai_and_prometheus_work() {
    if can_embed() {
        let (folder, host) = (paths::root().join("tests/server"), server::command("server").unwrap());
        let mut clients = python::with(&folder.join("requirements.txt")).unwrap();
        clients.arg(folder.join("clients.py")).arg(host.get_program()).args(host.get_args()).arg(server::guest());
        Outcome::of(clients.env("WASMEDGE_PLUGIN_PATH", paths::plugin())).text();
    }
}

#[test]
fn it_does_not_start_with_a_model_that_cannot_run() {
    if can_embed() {
        Outcome::of(&mut command("unsupported.tflite")).assert_fails("MatrixDeterminant");
        Outcome::of(command("affine.tflite").args(["--range", "0,1"])).assert_fails("cannot use the model");
    }
}
