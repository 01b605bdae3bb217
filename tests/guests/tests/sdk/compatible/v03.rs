use guest_tests::read;

#[test]
fn a_lite_model_runs_twice() {
    let mut session = TFLiteSession::new(read("affine.tflite"));
    assert_eq!(session.add_input("x", &[1f32, -2.0, 3.0]).run().get_output::<f32>("y"), [3.0, 1.0, 7.0]);
    assert_eq!(session.add_input("x", &[0f32, 1.0, 2.0]).run().get_output::<f32>("y"), [1.0, 3.0, 5.0]);
}

#[test]
fn a_graph_keeps_its_feeds_and_fetches_until_they_are_cleared() {
    let mut session = TFSession::new(read("graph.pb"));
    session.add_input("whole", &[1, 2, 3, 4], &[4]).add_output("halves:1").run();
    session.add_input("x", &[1f32; 6], &[2, 3]).add_output("y").run();
    assert_eq!((session.get_output("halves:1"), session.get_output("y:0")), (vec![3, 4], vec![3f32; 6]));
    session.clear_input().clear_output().add_input("turns", &[5i64], &[]).add_output("count").run();
    assert_eq!(session.get_output::<i64>("count"), [5]);
}

#[test]
fn the_host_reads_a_saved_model_from_an_allowed_folder() {
    let mut session = TFSession::new_from_saved_model("../models/scaler", &["serve"]);
    session.add_input("serving_default_values", &[2f32; 3], &[1, 3]).add_output("StatefulPartitionedCall").run();
    assert_eq!(session.get_output::<f32>("StatefulPartitionedCall"), [2.0, 4.0, 6.0]);
}

#[test]
fn an_image_is_classified() {
    let pixels = load_png_image_to_rgb8(&read("flag.png"), 8, 8);
    let scores: Vec<u8> = TFLiteSession::new(read("colors.tflite")).add_input("picture", &pixels).run().get_output("scores");
    assert!(matches!(scores[..], [red, green, blue] if green > blue && blue > red), "{scores:?}");
}

#[test]
fn the_first_subgraph_runs_whatever_its_signature() {
    let mut session = TFLiteSession::new(read("ledger.tflite"));
    assert_eq!(session.add_input("add_x:0", &[2.5f32]).run().get_output::<f32>("total"), [12.5]);
}
