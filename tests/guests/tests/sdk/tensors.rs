use guest_tests::path;
use wasmedge_tract_guest::{ErrorKind, SessionOptions};

use crate::{assert_fails, open};

#[test]
fn tensors_are_picked_by_name_or_position() {
    let mut session = open("affine.tflite");
    session.set_input(0, &[1f32, -2.0, 3.0]).unwrap();
    session.try_run().unwrap();
    let y = session.output::<f32>("y").unwrap();
    assert_eq!((y.shape(), &*y), (&[1, 3][..], &[3.0, 1.0, 7.0][..]));
    let mut buffer = [0f32; 3];
    session.output_into(0, &mut buffer).unwrap();
    assert_eq!(buffer, *y);
}

#[test]
fn each_mistake_has_its_kind_and_the_session_survives() {
    let mut session = open("affine.tflite");
    assert_fails(session.try_run(), ErrorKind::MissingInput, "\"x\"");
    assert_fails(session.output::<f32>(0), ErrorKind::Run, "no run");
    assert_fails(session.set_input(1, &[1f32; 3]), ErrorKind::UnknownTensor, "has 1");
    assert_fails(session.set_input("w", &[1f32; 3]), ErrorKind::UnknownTensor, "\"x\"");
    assert_fails(session.set_input(0, &[1i32; 3]), ErrorKind::WrongType, "float32");
    assert_fails(session.set_input(0, &[1f32; 4]), ErrorKind::WrongSize, "12 bytes");
    session.set_input(0, &[1f32; 3]).unwrap();
    session.try_run().unwrap();
    assert_fails(session.output::<u32>(0), ErrorKind::WrongType, "float32");
    let mut buffer = [9f32; 4];
    assert_fails(session.output_into(0, &mut buffer), ErrorKind::WrongSize, "12 bytes");
    assert_eq!((buffer, &*session.output::<f32>(0).unwrap()), ([9.0; 4], &[3.0; 3][..]));
    session.reset_inputs().unwrap();
    assert_fails(session.try_run(), ErrorKind::MissingInput, "\"x\"");
}

#[test]
fn an_input_is_resized_for_a_batch_and_back() {
    for model in ["affine.tflite", "graph.pb"] {
        let mut session = open(model);
        session.request_output("y").unwrap();
        for batch in [3, 1] {
            session.set_input_with_shape("x", &vec![1f32; 3 * batch], &[batch, 3]).unwrap();
            session.set_input("x", &vec![2f32; 3 * batch]).unwrap();
            session.try_run().unwrap();
            assert_eq!(session.output_shape("y").unwrap(), [batch, 3]);
            assert_eq!(session.output::<f32>("y").unwrap().rows().collect::<Vec<_>>(), vec![[5.0; 3]; batch]);
        }
        assert_fails(session.set_input_with_shape("x", &[1f32; 4], &[1, 3]), ErrorKind::WrongSize, "not 16");
    }
}

#[test]
fn scalars_and_empty_tensors_keep_their_shapes() {
    let mut session = open("graph.pb");
    session.request_output("int64_out").unwrap();
    assert_fails(session.set_input("int64_in", &[7i64]), ErrorKind::WrongSize, "shape");
    for (values, shape) in [(&[7i64][..], &[][..]), (&[], &[2, 0])] {
        session.set_input_with_shape("int64_in", values, shape).unwrap();
        session.try_run().unwrap();
        let output = session.output::<i64>("int64_out").unwrap();
        assert_eq!((&*output, output.shape()), (values, shape));
        assert_eq!(session.dequantized("int64_out").unwrap().len(), values.len());
    }
}

#[test]
fn only_the_requested_part_of_a_graph_need_be_supported() {
    let mut session = open("graph.pb");
    assert!(session.model().unsupported.iter().any(|name| name.contains("ReadFile")));
    session.request_output("file").unwrap();
    assert_fails(session.try_run(), ErrorKind::Unsupported, "ReadFile");
    session.reset_outputs().unwrap();
    session.set_input("x", &[1f32; 3]).unwrap();
    session.request_output("y").unwrap();
    session.try_run().unwrap();
    assert_fails(session.output::<f32>("positive"), ErrorKind::UnknownTensor, "positive");
}

#[test]
fn a_quantised_output_is_read_as_real_values() {
    let mut session = open("colors.tflite");
    session.set_input(0, &[51u8, 102, 255].repeat(64)).unwrap();
    session.try_run().unwrap();
    assert_eq!(*session.output::<u8>(0).unwrap(), [51, 102, 255]);
    let real = session.dequantized(0).unwrap();
    assert!(real.iter().zip([0.2, 0.4, 1.0]).all(|(got, expected)| (got - expected).abs() < 1e-6), "{real:?}");
}

#[test]
fn a_kept_tensor_is_read_like_an_output() {
    // The converter fuses the activation into the product, and joins their names.
    for (model, name) in [("affine.tflite", "positive;mul"), ("graph.pb", "positive")] {
        let mut session = SessionOptions::new().keep(name).open(path(model)).unwrap();
        session.set_input("x", &[1f32, -2.0, 3.0]).unwrap();
        session.request_output("y").unwrap();
        session.try_run().unwrap();
        assert_eq!(*session.output::<f32>(name).unwrap(), [2.0, 0.0, 6.0]);
    }
    assert_fails(SessionOptions::new().keep("nothing").open(path("graph.pb")), ErrorKind::UnknownTensor, "nothing");
}

#[test]
fn state_carries_over_within_one_session_until_it_is_reset() {
    let [mut first, mut second] = ["running_total.tflite"; 2].map(open);
    let add = |session: &mut wasmedge_tract_guest::Session, value: f32| {
        session.set_input("x", &[value]).unwrap();
        session.try_run().unwrap();
        session.output::<f32>("total").unwrap()[0]
    };
    assert_eq!([add(&mut first, 1.0), add(&mut first, 2.0), add(&mut second, 10.0)], [1.0, 3.0, 10.0]);
    first.reset_state().unwrap();
    assert_eq!([add(&mut first, 4.0), add(&mut second, 4.0)], [4.0, 14.0]);
}
