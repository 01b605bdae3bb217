//! A guest for `tests/cli/embedding.rs`: `tenant WORK COUNT` does some work many times, and panics on a wrong answer.

use std::{env, mem};

use guest_tests::read;
use wasmedge_tract_guest::imaging::Image;
use wasmedge_tract_guest::{Labels, Session};

#[link(wasm_import_module = "wasmedge_tensorflowlite")]
unsafe extern "C" {
    safe fn tract_session_clear(session: u32, what: u32) -> u32;
    fn tract_last_error(buffer: *mut [u32; 2], capacity: usize, size: *mut usize) -> u32;
}

fn main() {
    let args: Vec<String> = env::args().collect();
    let count: u32 = args[2].parse().unwrap();
    assert_nothing_is_inherited();
    let (lite, graph) = (read("affine.tflite"), read("graph.pb"));
    match &*args[1] {
        "runs" => affine(&lite, count),
        "sessions" => (0..count).for_each(|turn| affine(if turn % 2 == 0 { &lite } else { &graph }, 1)),
        "failures" => fail(&lite, count),
        "mixed" => {
            classify(count);
            affine(&lite, count);
            affine(&graph, count);
            leave_a_run_going(&graph);
        }
        work => panic!("unknown work {work}"),
    }
}

fn assert_nothing_is_inherited() {
    let (mut error, mut size) = ([u32::MAX; 2], 0);
    // SAFETY: the buffer has 8 bytes.
    unsafe { tract_last_error(&mut error, 8, &mut size) };
    assert_eq!(error, [0, 0], "another VM's error is visible");
    const BAD_HANDLE: u32 = 2;
    (0..8)
        .for_each(|session| assert_eq!(tract_session_clear(session, 0), BAD_HANDLE, "another VM's session is visible"));
}

fn affine(model: &[u8], runs: u32) {
    let (mut session, mut x, mut y) = (Session::from_bytes(model).unwrap(), [0f32; 3], [0f32; 3]);
    let mut binding = session.bind();
    let (input, output) = (binding.input("x", &mut x).unwrap(), binding.output("y", &mut y).unwrap());
    for turn in 0..runs {
        binding[input][1] = turn as f32;
        binding.run().unwrap();
        assert_eq!(binding[output][1], 2.0 * turn as f32 + 1.0);
    }
}

/// The image module feeds a session that a model module made, so the two must agree on which VM they are in.
fn classify(runs: u32) {
    let (mut session, flag) = (Session::from_bytes(&read("colors.tflite")).unwrap(), read("flag.png"));
    for _ in 0..runs {
        Image::encoded(&flag).feed(&mut session, 0).unwrap();
        session.try_run().unwrap();
        assert_eq!(session.top_k(0, 1, &Labels::default()).unwrap()[0].index, 1);
    }
}

fn fail(model: &[u8], count: u32) {
    let (mut session, flag) = (Session::from_bytes(model).unwrap(), read("flag.png"));
    for _ in 0..count / 4 {
        Session::from_bytes(&model[..500]).unwrap_err();
        session.set_input("nothing", &[0f32]).unwrap_err();
        session.try_run().unwrap_err();
        Image::encoded(&flag[..100]).to_vec::<u8>(64, 64).unwrap_err();
    }
}

/// Leaves a megabyte and an endless run for the end of the VM to clear up.
fn leave_a_run_going(graph: &[u8]) {
    let mut session = Session::from_bytes(graph).unwrap();
    session.set_input_with_shape("uint8_in", &vec![1u8; 1 << 20], &[1 << 20]).unwrap();
    session.set_input("turns", &[i64::MAX]).unwrap();
    session.request_output("count").unwrap();
    let _ = session.start().unwrap();
    mem::forget(session);
}
