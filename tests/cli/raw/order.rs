//! Calls out of order, and the codes that upstream's guests expect.

use crate::host::{hosts, model};
use crate::script::Value::{self, At64, I32};
use crate::script::{LITE, Script, TF, floats, words};

/// A script in which each call is to return a stated number.
#[derive(Default)]
struct Expecting {
    script: Script,
    expected: Vec<(String, u32, u32)>,
}

impl Expecting {
    fn call(&mut self, expected: u32, module: &str, name: &str, args: &[&[Value]]) {
        let result = self.script.call(module, name, &args.concat());
        self.holds(expected, name, result);
    }

    fn holds(&mut self, expected: u32, what: &str, address: u32) {
        let step = format!("step {}, {what}", self.expected.len());
        self.expected.push((step, self.script.snapshot(address, 4), expected));
    }

    fn check(&self) {
        for host in hosts() {
            let dump = self.script.run(&host);
            for (step, address, expected) in &self.expected {
                assert_eq!(dump.word(*address), *expected, "{step}\n{}", dump.log);
            }
        }
    }
}

#[test]
fn the_tensorflow_module_has_upstreams_codes() {
    let mut guest = Expecting::default();
    let [graph, lite] = ["graph.pb", "affine.tflite"].map(|name| guest.script.span(model(name)));
    let [x, y, z, file] = ["x", "y", "z", "file"].map(|name| guest.script.span(name));
    let (row, short) = (guest.script.span(floats(&[1.0; 3])), guest.script.span([0; 11]));
    let shape = [I32(guest.script.place(&words(&[1, 0, 3, 0]))), I32(2), I32(1)];
    let (out, buffer) = (guest.script.place(&[0xff; 4]), guest.script.span([0; 8]));
    let (to, first) = ([I32(out)], [I32(0)]);

    guest.call(1, TF, "create_session", &[&lite, &to]);
    guest.holds(u32::MAX, "a failure writes no handle", out);
    let session = [guest.script.create(TF, "create_session", &graph)];
    guest.call(1, TF, "append_input", &[&session, &z, &shape, &row]);
    guest.call(4, TF, "append_input", &[&session, &x, &shape, &short]);
    guest.call(1, TF, "append_output", &[&session, &z]);
    guest.call(1, TF, "get_output_tensor", &[&session, &y, &to]);
    guest.call(0, TF, "append_output", &[&session, &y]);
    guest.call(0, TF, "get_output_tensor", &[&session, &y, &to]);
    guest.call(0, TF, "get_tensor_len", &[&session, &first, &to]);
    guest.holds(0, "no length before a run", out);
    guest.call(1, TF, "get_tensor_data", &[&session, &first, &buffer, &to]);
    guest.call(4, TF, "run_session", &[&session]);
    guest.call(0, TF, "append_input", &[&session, &x, &shape, &row]);
    guest.call(0, TF, "run_session", &[&session]);
    guest.call(0, TF, "get_tensor_data", &[&session, &first, &buffer, &to]);
    guest.holds(8, "a short buffer is filled", out);
    guest.call(1, TF, "get_tensor_len", &[&session, &[I32(1)], &to]);
    guest.call(0, TF, "append_output", &[&session, &file]);
    guest.call(4, TF, "run_session", &[&session]);
    guest.call(0, TF, "get_tensor_len", &[&session, &first, &to]);
    guest.holds(0, "no length after a failed run", out);

    guest.call(1, LITE, "run_session", &[&session]);
    guest.call(0, LITE, "delete_session", &[&session]);
    guest.call(0, TF, "clear_output", &[&session]);
    guest.check();
}

#[test]
fn the_lite_module_has_upstreams_codes() {
    let mut guest = Expecting::default();
    let [graph, lite, unsupported] =
        ["graph.pb", "affine.tflite", "unsupported.tflite"].map(|name| guest.script.span(model(name)));
    let [x, y] = ["x", "y"].map(|name| guest.script.span(name));
    let [row, short, long] = [12, 11, 16].map(|len| guest.script.span(vec![0; len]));
    let out = guest.script.place(&[0; 4]);
    let (to, first) = ([I32(out)], [I32(0)]);

    guest.call(1, LITE, "create_session", &[&graph, &to]);
    guest.call(4, LITE, "create_session", &[&unsupported, &to]);
    let session = [guest.script.create(LITE, "create_session", &lite)];
    guest.call(1, LITE, "append_input", &[&session, &y, &row]);
    guest.call(1, LITE, "append_input", &[&session, &x, &short]);
    guest.call(1, LITE, "get_output_tensor", &[&session, &x, &to]);
    guest.call(0, LITE, "get_tensor_len", &[&session, &first, &to]);
    guest.holds(12, "the length before a run", out);
    guest.call(4, LITE, "run_session", &[&session]);
    guest.call(0, LITE, "append_input", &[&session, &x, &row]);
    guest.call(0, LITE, "run_session", &[&session]);
    guest.call(1, LITE, "get_tensor_data", &[&session, &first, &short, &to]);
    guest.call(0, LITE, "get_tensor_data", &[&session, &first, &long, &to]);
    guest.holds(12, "the real count", out);
    guest.check();
}

#[test]
fn an_old_tensor_handle_ends_with_the_next_run() {
    let mut guest = Expecting::default();
    let (graph, x, y) = (guest.script.span(model("graph.pb")), guest.script.span("x"), guest.script.span("y"));
    let (row, first) = (guest.script.span(floats(&[1.0; 3])), [I32(0)]);
    let shape = [I32(guest.script.place(&words(&[1, 0, 3, 0]))), I32(2), I32(1)];
    let mut call = |name: &str, args: &[&[Value]]| guest.script.call(TF, &format!("{TF}_{name}"), &args.concat());

    let session = [At64(call("create_session", &[&graph]))];
    call("append_input", &[&session, &x, &first, &shape, &row]);
    call("append_output", &[&session, &y, &first]);
    let too_early = call("get_output_tensor", &[&session, &y, &first]);
    call("run_session", &[&session]);
    let tensor = [At64(call("get_output_tensor", &[&session, &y, &first]))];
    let (fresh, as_session) = (call("get_tensor_len", &[&tensor]), call("run_session", &[&tensor]));
    call("run_session", &[&session]);
    let stale = call("get_tensor_len", &[&tensor]);
    for (expected, what, address) in
        [(0, "too early", too_early), (12, "fresh", fresh), (1, "as a session", as_session), (0, "stale", stale)]
    {
        guest.holds(expected, what, address);
    }
    guest.check();
}

#[test]
fn our_functions_refuse_calls_out_of_order() {
    let mut guest = Expecting::default();
    let (lite, y, buffer) =
        (guest.script.span(model("affine.tflite")), guest.script.span("y"), guest.script.span([0; 12]));
    let empty_records = I32(guest.script.place(&[0; 4097 * 20]));
    let (to, none) = ([I32(guest.script.place(&[0; 4]))], [I32(0); 2]);
    let newer_options = [I32(guest.script.place(&words(&[0, 0, 0, 0, 0, 0, 0, 0, 0, 1]))), I32(10)];

    let upload = [guest.script.create(TF, "tract_upload_create", &[])];
    guest.call(4, TF, "tract_session_create", &[&upload, &none, &to]);
    guest.call(0, TF, "tract_upload_append", &[&upload, &none, &lite]);
    guest.call(1, TF, "tract_session_create", &[&upload, &newer_options, &to]);
    let session = [guest.script.create(TF, "tract_session_create", &[&upload[..], &none].concat())];
    guest.call(1, TF, "tract_run", &[&session, &none, &[empty_records, I32(4097)]]);
    guest.call(1, TF, "tract_poll", &[&session, &to]);
    guest.call(11, TF, "tract_output_read", &[&session, &y, &[I32(1)], &buffer]);
    guest.call(0, TF, "tract_start", &[&session, &none]);
    guest.call(0, TF, "tract_start", &[&session, &none]);
    guest.call(9, TF, "tract_wait", &[&session, &none]);
    guest.call(1, TF, "tract_wait", &[&session, &none]);
    guest.check();
}

/// The input of `add`, the first subgraph, takes one float. That of `serving_default` takes three.
#[test]
fn a_session_starts_at_the_first_subgraph_unless_the_options_say_otherwise() {
    let mut guest = Expecting::default();
    let (file, x) = (guest.script.span(model("ledger.tflite")), guest.script.span("x"));
    let (one, none) = (guest.script.span(floats(&[1.0])), [I32(0); 2]);
    let upload = [guest.script.create(TF, "tract_upload_create", &[])];
    guest.call(0, TF, "tract_upload_append", &[&upload, &none, &file]);
    let [add, default] = ["add", "serving_default"].map(|key| [guest.script.place(key.as_bytes()), key.len() as u32]);
    for (flags, [key, len], status) in [(0, [0, 0], 0), (2, [0, 0], 8), (2, add, 0), (0, default, 8)] {
        let options = I32(guest.script.place(&words(&[0, 0, flags, 0, 0, 0, 0, key, len])));
        let session = [guest.script.create(TF, "tract_session_create", &[upload[0], options, I32(9)])];
        guest.call(status, TF, "tract_feed", &[&session, &x, &[I32(1), I32(0), I32(u32::MAX)], &one]);
    }
    guest.check();
}
