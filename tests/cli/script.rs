//! Writes a raw guest: a list of host calls with any arguments at all. When it ends it prints its memory.

use std::collections::BTreeMap;
use std::fmt::Write;

use crate::host::{Host, Outcome};

pub const TF: &str = "wasmedge_tensorflow";
pub const LITE: &str = "wasmedge_tensorflowlite";
pub const IMAGE: &str = "wasmedge_image";

pub const MEMORY: u32 = 12 << 16;

#[derive(Clone, Copy, Debug)]
pub enum Value {
    I32(u32),
    I64(u64),
    F32(f32),
    /// The `i32` or `i64` that this address holds at the time of the call.
    At32(u32),
    At64(u32),
}

impl Value {
    fn type_and_code(self) -> (&'static str, String) {
        match self {
            Self::I32(value) => ("i32", format!("(i32.const {value})")),
            Self::I64(value) => ("i64", format!("(i64.const {value})")),
            Self::F32(value) => ("f32", format!("(f32.reinterpret_i32 (i32.const {}))", value.to_bits())),
            Self::At32(address) => ("i32", format!("(i32.load (i32.const {address}))")),
            Self::At64(address) => ("i64", format!("(i64.load (i32.const {address}))")),
        }
    }
}

#[derive(Default)]
pub struct Script {
    imports: BTreeMap<String, String>,
    data: Vec<u8>,
    code: String,
}

/// The first bytes of memory tell WASI what to print.
const DATA_START: u32 = 16;

impl Script {
    /// Places bytes in memory, always at an odd address, and returns it.
    pub fn place(&mut self, bytes: &[u8]) -> u32 {
        self.data.resize(self.data.len() | 1, 0);
        self.data.extend(bytes);
        DATA_START + (self.data.len() - bytes.len()) as u32
    }

    /// Places bytes, and returns their address and length.
    pub fn span(&mut self, bytes: impl AsRef<[u8]>) -> [Value; 2] {
        [self.place(bytes.as_ref()), bytes.as_ref().len() as u32].map(Value::I32)
    }

    /// Calls a function, and returns the address that will hold its result.
    pub fn call(&mut self, module: &str, name: &str, args: &[Value]) -> u32 {
        let (types, args): (Vec<_>, String) = args.iter().map(|arg| arg.type_and_code()).unzip();
        let (result, address) = (result_type(name), self.place(&[0; 8]));
        let signature = format!("(param {}) (result {result})", types.join(" "));
        self.imports.insert(
            format!("{module}.{name}"),
            format!("(import {module:?} {name:?} (func ${module}.{name} {signature}))"),
        );
        let call = format!("(call ${module}.{name} {args})");
        match result {
            "" => writeln!(self.code, "{call}"),
            _ => writeln!(self.code, "({result}.store (i32.const {address}) {call})"),
        }
        .unwrap();
        address
    }

    /// Notes what an address holds now, and returns where.
    pub fn snapshot(&mut self, address: u32, len: usize) -> u32 {
        let copy = self.place(&vec![0; len]);
        writeln!(self.code, "(memory.copy (i32.const {copy}) (i32.const {address}) (i32.const {len}))").unwrap();
        copy
    }

    /// Calls a function whose last parameter is a place for a handle, and returns the handle.
    pub fn create(&mut self, module: &str, name: &str, args: &[Value]) -> Value {
        let handle = self.place(&[0xff; 4]);
        self.call(module, name, &[args, &[Value::I32(handle)]].concat());
        Value::At32(handle)
    }

    /// Runs with every failure in the log.
    pub fn run(&self, host: &Host) -> Dump {
        self.run_logging(host, "info")
    }

    /// `level` is the value of `WASMEDGE_TRACT_LOG`, which is the default if empty.
    pub fn run_logging(&self, host: &Host, level: &str) -> Dump {
        let data = self.data.iter().fold(String::new(), |text, byte| text + &format!("\\{byte:02x}"));
        let text = format!(
            r#"(module {imports}
                 (import "wasi_snapshot_preview1" "fd_write" (func $write (param i32 i32 i32 i32) (result i32)))
                 (memory (export "memory") {pages}) (data (i32.const {DATA_START}) "{data}")
                 (func (export "_start") {code}
                   (i32.store (i32.const 0) (i32.const 0)) (i32.store (i32.const 4) (i32.const {MEMORY}))
                   (drop (call $write (i32.const 1) (i32.const 0) (i32.const 1) (i32.const 8)))))"#,
            imports = self.imports.values().cloned().collect::<String>(),
            pages = MEMORY >> 16,
            code = self.code,
        );
        host.write("guest.wasm", wat::parse_str(text).unwrap());
        let outcome = Outcome::of(host.command().env("WASMEDGE_TRACT_LOG", level).arg("guest.wasm"));
        let complete = (outcome.status, outcome.stdout.len()) == (Some(0), MEMORY as usize);
        assert!(
            complete,
            "status {:?}\n{:.500}\n{}",
            outcome.status,
            String::from_utf8_lossy(&outcome.stdout),
            outcome.stderr
        );
        // Upstream's codes do not tell a panic from any other failure.
        assert!(!outcome.stderr.contains("internal error"), "{}", outcome.stderr);
        Dump { memory: outcome.stdout, log: outcome.stderr }
    }
}

/// Only the functions of 0.2 return anything but an `i32`.
pub fn result_type(name: &str) -> &'static str {
    let old_name = [LITE, TF].iter().find_map(|module| name.strip_prefix(module)?.strip_prefix('_'));
    match old_name {
        Some("create_session" | "get_output_tensor") => "i64",
        Some("run_session" | "get_tensor_len") | None => "i32",
        Some(_) => "",
    }
}

/// The end of a script.
pub struct Dump {
    memory: Vec<u8>,
    pub log: String,
}

impl Dump {
    pub fn bytes(&self, address: u32, len: usize) -> &[u8] {
        &self.memory[address as usize..][..len]
    }

    pub fn word(&self, address: u32) -> u32 {
        u32::from_le_bytes(self.bytes(address, 4).try_into().unwrap())
    }
}

pub fn words(values: &[u32]) -> Vec<u8> {
    values.iter().flat_map(|value| value.to_le_bytes()).collect()
}

pub fn floats(values: &[f32]) -> Vec<u8> {
    values.iter().flat_map(|value| value.to_le_bytes()).collect()
}
