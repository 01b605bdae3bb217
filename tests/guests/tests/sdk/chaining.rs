//! What the chaining calls do beyond upstream's: they say why they failed, and corrupt nothing.

use guest_tests::read;
use wasmedge_tract_guest::{ErrorKind, ModelType, Session, last_error, load_jpg_image_to_rgb32f};

use crate::assert_fails;

fn graph() -> Session {
    last_error();
    Session::new(read("graph.pb"), ModelType::TensorFlow)
}

#[track_caller]
fn assert_last_error(kind: ErrorKind, mention: &str) {
    assert_fails(last_error().map_or(Ok(()), Err), kind, mention);
    assert_eq!(last_error(), None);
}

#[test]
fn the_end_of_a_chain_reports_its_first_cause() {
    let mut session = graph();
    assert_eq!(session.add_input("x", &[1u8; 3], &[1, 3]).add_output("y").run().get_output::<f32>("y"), []);
    assert_last_error(ErrorKind::WrongType, "float32");
    assert_eq!(session.add_input("x", &[1f32; 3], &[1, 3]).run().get_output::<f32>("y"), [3.0; 3]);
    assert_eq!(last_error(), None);
    assert_fails(session.add_input("x", &[1u8; 3], &[1, 3]).run().output::<f32>("y"), ErrorKind::WrongType, "float32");

    let mut session = Session::new(b"<html>", ModelType::TensorFlowLite);
    assert_eq!(session.add_input("x", &[0u8], &[1]).run().get_output::<u8>("y"), []);
    assert_last_error(ErrorKind::BadModel, "HTML");
    assert_fails(session.output::<u8>(0), ErrorKind::BadModel, "HTML");
}

#[test]
fn bytes_that_are_no_multiple_of_the_type_are_refused() {
    let mut session = graph();
    assert_eq!(
        session.add_input("uint8_in", &[7u8; 5], &[5]).add_output("uint8_out").run().get_output::<u32>("uint8_out"),
        []
    );
    assert_last_error(ErrorKind::WrongType, "5 bytes");
}

#[test]
fn any_byte_makes_a_valid_bool() {
    let mut session = graph();
    let flags =
        session.add_input("uint8_in", &[0u8, 1, 2, 255], &[4]).add_output("uint8_out").run().get_output("uint8_out");
    assert_eq!(flags.into_iter().map(|flag: bool| std::hint::black_box(flag) as u8).collect::<Vec<_>>(), [0, 1, 1, 1]);
}

#[test]
fn odd_names_and_shapes_are_errors() {
    let mut session = graph();
    for name in ["scope:x", "x:", "x:-1", "x:7", "x:99999999999", "x\0", ":", ""] {
        assert_eq!(session.add_input(name, &[1f32; 3], &[1, 3]).add_output(name).run().get_output::<f32>(name), []);
        assert_last_error(ErrorKind::UnknownTensor, "");
    }
    session.add_input("x", &[1f32; 3], &[-1, 3]);
    assert_last_error(ErrorKind::WrongSize, "[-1, 3]");
}

#[test]
fn an_image_size_that_overflows_gives_nothing() {
    assert_eq!(load_jpg_image_to_rgb32f(&read("flag.png"), 1 << 16, 1 << 16), []);
    assert_last_error(ErrorKind::Limit, "65536");
}
