use guest_tests::read;

#[test]
fn a_lite_model_runs_twice() {
    let mut session = Session::new(read("affine.tflite"), ModelType::TensorFlowLite);
    session.add_input("x", &[1f32, -2.0, 3.0], &[1, 3]).add_output("y").run();
    assert_eq!(session.get_output::<f32>("y"), [3.0, 1.0, 7.0]);
    session.clear_input().clear_output().add_input("x", &[0f32, 1.0, 2.0], &[]).run();
    assert_eq!(session.get_output::<f32>("y"), [1.0, 3.0, 5.0]);
}

#[test]
fn lite_tensors_are_bytes_of_any_type() {
    let mut session = Session::new(read("affine.tflite"), ModelType::TensorFlowLite);
    session.add_input("x", &[1f32, -2.0, 3.0].map(f32::to_bits), &[1, 3]).run();
    assert_eq!(session.get_output::<u8>("y"), [3f32, 1.0, 7.0].map(f32::to_le_bytes).concat());
}

#[test]
fn a_graph_is_fed_and_fetched_at_any_tensor() {
    let mut session = Session::new(read("graph.pb"), ModelType::TensorFlow);
    session.add_input("whole", &[1, 2, 3, 4], &[4]).add_output("halves").add_output("halves:1").run();
    assert_eq!((session.get_output("halves:0"), session.get_output("halves:1")), (vec![1, 2], vec![3, 4]));
    session.clear_input().clear_output().add_input("positive:0", &[5f32, 6.0, 7.0], &[1, 3]).add_output("y").run();
    assert_eq!(session.get_output::<f32>("y"), [6.0, 7.0, 8.0]);
}

#[test]
fn a_repeated_feed_replaces_the_earlier_one_and_may_be_too_long() {
    let mut session = Session::new(read("graph.pb"), ModelType::TensorFlow);
    session.add_input("x", &[9f32; 6], &[2, 3]).add_input("x:0", &[1f32, 2.0, 3.0, 4.0], &[1, 3]).add_output("y").run();
    assert_eq!(session.get_output::<f32>("y"), [3.0, 5.0, 7.0]);
}

#[test]
fn every_type_passes_through() {
    fn check<T: TensorType + PartialEq + std::fmt::Debug>(name: &str, code: u32, value: T) {
        let (mut session, output) = (Session::new(read("graph.pb"), ModelType::TensorFlow), format!("{name}_out"));
        let values = [value, T::zero()];
        session.add_input(&format!("{name}_in"), &values, &[2]).add_output(&output).run();
        assert_eq!((T::val(), size_of::<T::InnerType>()), (code, size_of::<T>()));
        assert_eq!(session.get_output::<T>(&output), values);
    }
    check("float32", 1, f32::MIN);
    check("float64", 2, f64::MIN);
    check("int32", 3, i32::MIN);
    check("uint8", 4, u8::MAX);
    check("int16", 5, i16::MIN);
    check("int8", 6, i8::MIN);
    check("int64", 9, i64::MIN);
    check("bool", 10, true);
    check("uint16", 17, u16::MAX);
    check("uint32", 22, u32::MAX);
    check("uint64", 23, u64::MAX);
}

#[test]
fn a_failure_gives_an_empty_result_and_never_the_one_before() {
    for (model, model_type) in [("affine.tflite", ModelType::TensorFlowLite), ("graph.pb", ModelType::TensorFlow)] {
        let mut session = Session::new(read(model), model_type);
        session.add_input("x", &[1f32; 3], &[1, 3]).add_output("y").run();
        assert_eq!(session.get_output::<f32>("z"), []);
        assert_eq!(session.add_input("x", &[1f32; 2], &[1, 3]).run().get_output::<f32>("y"), []);
        assert_eq!(session.add_input("w", &[1f32; 3], &[1, 3]).run().get_output::<f32>("y"), []);
        assert_eq!(session.add_input("x", &[2f32; 3], &[1, 3]).run().get_output::<f32>("y"), [5.0; 3]);
    }
}

#[test]
fn a_session_that_failed_to_load_is_harmless() {
    for (model, model_type) in [("graph.pb", ModelType::TensorFlowLite), ("affine.tflite", ModelType::TensorFlow)] {
        let mut session = Session::new(read(model), model_type);
        assert_eq!(session.add_input("x", &[1f32; 3], &[1, 3]).add_output("y").run().get_output::<f32>("y"), []);
    }
}

#[test]
fn dropping_a_session_makes_room_for_another() {
    let model = read("affine.tflite");
    for _ in 0..1100 {
        Session::new(&model, ModelType::TensorFlowLite);
    }
    a_lite_model_runs_twice();
}

#[test]
fn images_are_sampled_from_corner_to_corner() {
    let flag = read("flag.png");
    assert_eq!(load_png_image_to_rgb8(&flag, 2, 1), [0, 255, 0, 255, 0, 0]);
    assert_eq!(load_jpg_image_to_bgr8(&flag, 2, 1), [0, 255, 0, 0, 0, 255]);
    assert_eq!(load_png_image_to_rgb32f(&flag, 2, 1), [0.0, 1.0, 0.0, 1.0, 0.0, 0.0]);
    assert_eq!(load_png_image_to_bgr32f(&flag[..60], 2, 1), [0.0; 6]);
}

#[test]
fn the_raw_imports_are_public() {
    let (model, mut zeros) = (read("affine.tflite"), [1f32; 3]);
    // SAFETY: each pointer comes with its length, and the output is as large as `zeros`.
    unsafe {
        let session = wasmedge_tensorflowlite_create_session(model.as_ptr(), model.len() as u32);
        let tensor = wasmedge_tensorflowlite_get_output_tensor(session, "y".as_ptr(), 1);
        assert_eq!(wasmedge_tensorflowlite_get_tensor_len(tensor), 12, "an output has its size before any run");
        wasmedge_tensorflowlite_get_tensor_data(tensor, zeros.as_mut_ptr().cast());
        assert_eq!(wasmedge_tensorflowlite_run_session(session), 1, "the input is not set");
        wasmedge_tensorflowlite_delete_session(session);
        assert_eq!(wasmedge_tensorflowlite_get_tensor_len(tensor), 0);
    }
    assert_eq!(zeros, [0.0; 3]);
}

#[test]
fn the_first_subgraph_runs_whatever_its_signature() {
    let mut session = Session::new(read("ledger.tflite"), ModelType::TensorFlowLite);
    assert_eq!(session.add_input("add_x:0", &[2.5f32], &[1]).run().get_output::<f32>("total"), [12.5]);
}
